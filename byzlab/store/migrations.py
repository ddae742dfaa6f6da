"""What earlier releases stored, as today's code would have written it.

Each kind of file has a list of steps, of which the first takes format 1 to format 2. A change to a
format, or a move of a class that configs name, adds a step to each list. No other module knows of
an earlier format.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from byzlab.config.aliases import own_name, with_targets
from byzlab.errors import InputError
from byzlab.store.caveats import count_mishaps

if TYPE_CHECKING:
    from byzlab.engines.workload import Workload

Fields = dict[str, Any]
Rounds = Callable[[], Iterable[Mapping[str, Any]]]

FORMAT_VERSION = 2  # of configs, summaries, checkpoints and audit records


def migrated_config(config: Fields, version: int) -> Fields:
    return _through([_config_to_2], config, version)


def migrated_summary(summary: Fields, version: int, rounds: Rounds) -> Fields:
    return _through([_summary_to_2], summary, version, rounds)


def migrated_checkpoint(saved: Fields, workload: "Workload") -> Fields:
    return _through([_checkpoint_to_2], saved, saved.pop("format_version", 1), workload)


def migrated_worker_state(saved: Fields) -> Fields:
    return _through([_worker_state_to_2], saved, saved.pop("format_version", 1))


def migrated_audit_record(record: Fields) -> Fields:
    return _through([_audit_record_to_2], record, record.pop("format_version"))


def _through(steps: Sequence[Callable[..., Fields]], fields: Fields, at: int, *more: Any) -> Fields:
    assert len(steps) == FORMAT_VERSION - 1
    if at > FORMAT_VERSION:
        raise InputError(f"format {at} was written by a newer byzlab")
    for step in steps[max(0, at - 1) :]:
        fields = step(fields, *more)
    return fields


# Two releases wrote format 1. The first, b3707c3, lacks some of what 47b30bb has.

_ADDED_IN_2: Fields = {
    "continuation_mb": 64,
    "precision": "float32",
    "objective": {"_target_": "byzlab.objectives.Classification", "name": "classification"},
    "algorithm": {"_target_": "byzlab.algorithms.Algorithm", "name": "plain"},
    "compression": {"name": "none"},
    "measure": {"name": "none"},
    "repair": {"name": "none"},
    "num_fake": 0,
    "topology": {
        **{"name": "none", "weights": None, "attackers": None, "absent": None, "true_f": False},
        **{"allow_disconnected": False, "initial_spread": 0.0, "floor": True},
    },
    "success": {"unpoisoned": None, "threshold": 0.5},
}
_ADDED_WITHIN_IN_2: dict[str, Fields] = {
    "attack": {"reference": None, "victim": None},
    "local": {"nonconvex_penalty": 0.0},
    "log": {"train": False},
}
_NO_START = {"path": None, "public": None, "file_sha256": None}
_FIXED_IN_2 = {
    "population": "byzlab.population.Population",
    "defence": "byzlab.aggregators.defence.from_config",
    "adversary": "byzlab.attacks.support.adversary.Adversary",
}
# Within byzlab: a class to its new module, or a module to its new name.
_MOVED_IN_2 = {
    "aggregators.bucketing": "aggregators.pre.bucketing",
    "aggregators.clipping.AdaptiveRobustClipping": "aggregators.pre.arc",
    "aggregators.clipping.Clip": "aggregators.pre.clip",
    "aggregators.coordinate.MeaMed": "aggregators.meamed",
    "aggregators.coordinate.Median": "aggregators.median",
    "aggregators.coordinate.TrimmedMean": "aggregators.trimmed_mean",
    "aggregators.foundation": "aggregators.pre.foundation",
    "aggregators.krum.MultiKrum": "aggregators.multi_krum",
    "aggregators.mean.Oracle": "aggregators.oracle",
    "aggregators.nnm": "aggregators.pre.nnm",
    "aggregators.rejection": "aggregators.err_lfr",
    "aggregators.signs.RobustLearningRate": "aggregators.robust_lr",
    "aggregators.signs.SignVote": "aggregators.sign_vote",
    "aggregators.subsets.MinimumDiameterAveraging": "aggregators.mda",
    "aggregators.subsets.SmallestMaximumEigenvalueAveraging": "aggregators.smea",
    "attacks.adversary": "attacks.support.adversary",
    "attacks.dba": "attacks.backdoors.dba",
    "attacks.labels.LabelFlip": "attacks.label_flip",
    "attacks.labels.TargetedFlip": "attacks.targeted_flip",
    "attacks.model_replacement": "attacks.backdoors.model_replacement",
    "attacks.neurotoxin": "attacks.backdoors.neurotoxin",
    "attacks.own_update.AdditiveNoise": "attacks.additive_noise",
    "attacks.own_update.Gaussian": "attacks.gaussian",
    "attacks.own_update.NonFinite": "attacks.nonfinite",
    "attacks.own_update.SignFlip": "attacks.sign_flip",
    "attacks.semantic": "attacks.backdoors.semantic",
    "clients.Population": "population",
    "hosting.host": "network.host",
    "protocol.host": "network.host",
    "hosting": "protocol",
    "serving": "protocol",
}


def _config_to_2(stored: Fields) -> Fields:
    config: Fields = with_targets(_ADDED_IN_2 | stored, _moved_in_2)
    config["start_from"] = _NO_START | (config.get("start_from") or {})
    for group, added in _ADDED_WITHIN_IN_2.items():
        if isinstance(config.get(group), dict):
            config[group] = added | config[group]
    if isinstance(wiring := config.get("wiring"), dict):
        fixed = [
            key for key, target in _FIXED_IN_2.items() if wiring.get(key) == {"_target_": target}
        ]
        config["wiring"] = {key: node for key, node in wiring.items() if key not in fixed}
    rule, fldetector = config.get("aggregator"), "byzlab.aggregators.fldetector.FLDetector"
    if "objective" not in stored and isinstance(rule, dict) and rule.get("_target_") == fldetector:
        rule.update(_target_=f"{fldetector}NoRestart", name="fldetector_no_restart")
    return config


def _moved_in_2(target: str) -> str:
    target = own_name(target)
    module, _, name = target.removeprefix("byzlab.").rpartition(".")
    if not target.startswith("byzlab."):
        return target
    name = "InstructionTable" if (module, name) == ("instructions.table", "Table") else name
    package, dot, rest = module.partition(".")
    home = _MOVED_IN_2.get(f"{module}.{name}") or _MOVED_IN_2.get(module)
    return f"byzlab.{home or _MOVED_IN_2.get(package, package) + dot + rest}.{name}"


def _summary_to_2(summary: Fields, rounds: Rounds) -> Fields:
    if summary["status"] == "failed":
        return summary
    counts = {}
    with suppress(InputError):  # Whatever needs a damaged log reports it.
        counts = {} if "rounds_skipped" in summary else count_mishaps(rounds())
    return {"headline": "accuracy", "higher_is_better": True, **counts, **summary}


def _checkpoint_to_2(saved: Fields, workload: "Workload") -> Fields:
    saved.pop("logged_bytes", None)
    dataset = workload.data.dataset
    if "columns" in (dataset.preprocessing or {}) and saved.get("data") != dataset.fingerprint:
        # Its table was rounded before it was scaled, so the hash can't show whether it is the same.
        change = {"round": saved["simulation"]["server"]["round"], "inputs": ["the table"]}
        saved |= {
            "data": dataset.fingerprint,
            "code_changed": [*saved.get("code_changed", ()), change],
        }
    state = saved["simulation"]
    for own in (state, *filter(None, [state.get("unpoisoned")])):
        server, transport = own["server"], own["population"]["transport"]
        server.setdefault("algorithm", {})
        server["repair"], server["estimates"] = {}, {}
        server["length"] = {"readers": []}
        for buffers in (server["buffers"], *(m[1] for m in server["schedule"]["models"].values())):
            for name in set(buffers).intersection(workload.layout.constant_names):
                del buffers[name]
        for population in (transport.get("population", {}), server.get("root", {})):
            population.setdefault("algorithm", {})
        transport.setdefault("blocks", None)
        own.setdefault("attributes", {})
    progress, state["shards"] = state["progress"], {}
    state["measures"] = {
        "Costs": {name: progress.pop(name) for name in ("costs", "simulated_seconds")},
        "ClientEvaluation": state.pop("assessor"),
        "AttackSuccess": state.pop("unpoisoned", {}),
        # The account is made up from the log, for the rounds before this one.
        "PrivacyAccount": {"since": state["server"]["round"]},
    }
    return saved


def _audit_record_to_2(record: Fields) -> Fields:
    return {"warnings": record.pop("errors", []), "setting": None, "late": None, **record}


def _worker_state_to_2(saved: Fields) -> Fields:
    saved["host"]["population"].setdefault("algorithm", {})
    return saved
