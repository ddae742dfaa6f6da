"""Record what a release computes and stores, for the tests of both promises.

From a checkout of that release: PYTHONPATH=. python /path/to/record.py /path/to/tests/release/NAME
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import byzlab
from byzlab.runs.runner import Pause, execute

SMALL = "model.hidden=[8] num_clients=8 partition=dirichlet rounds=6 progress=false"
KEPT = "local.momentum=0.9 local.keep_state=true local.lr=0.02"
ASYNCHRONOUS = "schedule=asynchronous per_round=6 schedule.count=4"
SHARED = "collection=secret_shared collection.groups=3 aggregator=median"
RUNS = {
    "compiled": f"engine=compiled {KEPT} model.dropout=0.2 local.proximal=0.1 local.clip=1",
    "batched": f"engine=batched {KEPT} model.batch_norm=true local.proximal=0.1 local.clip=1",
    "loop": f"engine=loop {KEPT} local.weight_decay=0.01 local.proximal=0.1 local.clip=1",
    "adam": "local.optimizer={_target_:torch.optim.Adam} local.lr=0.01 local.keep_state=true",
    "lenet": "model=lenet ~model.hidden rounds=2 local.steps=2",
    "deadline": "per_round=5 schedule.deadline=1 schedule.over_selection=0.3 schedule.dropout=0.2",
    "asynchronous": f"{ASYNCHRONOUS} {KEPT} schedule.redispatch=after_reply server=fedadam",
    "secret_shared": f"{SHARED} model.batch_norm=true attack=sign_flip num_byzantine=1",
    "asynchronous_shared": f"{ASYNCHRONOUS} collection=secret_shared",
    "grpc": f"transport=grpc transport.spawn=2 {KEPT} attack=backdoor num_byzantine=2",
    "centered_clipping": "aggregator=centered_clipping pre=bucketing attack=mimic num_byzantine=1",
    "mudhog": "aggregator=mudhog attack=sign_flip num_byzantine=2 log.norms=true",
    "history_guard": "aggregator=history_guard attack=gaussian num_byzantine=2",
    "foolsgold": "aggregator=foolsgold attack=dba num_byzantine=2",
    "fltrust": f"aggregator=fltrust {KEPT} instructions=cosine attack=alie num_byzantine=3",
    "adaptive": "aggregator=trimmed_mean pre=nnm attack=adaptive_ipm num_byzantine=2",
    "neurotoxin": "aggregator=robust_lr attack=neurotoxin num_byzantine=2 engine=batched",
    "model_replacement": "aggregator=flame attack=model_replacement num_byzantine=2 attack.start=3",
    "scenario": "scenario=mudhog_exp1 scenario.level=1 num_clients=12 aggregator=oracle",
    "selection": "selection=power_of_choice per_round=3 instructions=by_speed log.costs=true",
    "evaluation": "evaluation.validation=0.2 evaluation.unseen=0.25 finetune.steps=2 "
    "early_stop.patience=1 early_stop.scope=client log.client_tests=true",
    "local": "baseline=local evaluation.validation=0.2",
    "global": "baseline=global",
    "diverged": "attack=gaussian attack.std=1e30 num_byzantine=1",
}
FINISHED = ("mudhog",)
HALF_FINISHED = ("asynchronous", "loop", "secret_shared", "grpc", "fltrust", "neurotoxin", "local")
FILES = ("config.yaml", "rounds.jsonl", "summary.json", "model.npz", "checkpoint.npz")
BULKY = ("confusion", "precision", "recall", "f1", "format_version")
PROVENANCE = ("seconds", "settings_hash", "source_hash", "sources", "versions", "model_sha256")
SAMPLED_VALUES = 40


def overrides_of(name):
    given = [*SMALL.split(), *RUNS[name].split()]
    if "~model.hidden" in given:
        given = [line for line in given if "model.hidden" not in line]
    return given


def outcome(folder):
    """What a run's files say, less what is bulky or belongs to a machine."""
    rows = map(json.loads, (folder / "rounds.jsonl").read_text().splitlines())
    summary = json.loads((folder / "summary.json").read_text())
    with np.load(folder / "model.npz") as model:
        values = np.concatenate([model[name].ravel() for name in sorted(model)])
    sampled = values[np.linspace(0, len(values) - 1, SAMPLED_VALUES).astype(int)]
    return {
        "rounds": [{k: v for k, v in row.items() if k not in BULKY} for row in rows],
        "summary": {k: v for k, v in summary.items() if k not in PROVENANCE},
        "model": sampled.tolist() if summary["status"] == "finished" else None,
    }


def pause_halfway(row):
    if row["round"] == 3:
        raise Pause


def keep(folder, destination):
    (destination / folder.name).mkdir(parents=True)
    for name in FILES:
        if (folder / name).exists():
            shutil.copy(folder / name, destination / folder.name)


def record_runs(into):
    with (into / "runs.jsonl").open("w") as lines:
        for name in RUNS:
            result = byzlab.run(overrides_of(name))
            entry = {"name": name, "overrides": overrides_of(name), **outcome(result.path)}
            lines.write(json.dumps(entry, separators=(",", ":")) + "\n")
            if name in FINISHED:
                keep(result.path, into / "finished")
            shutil.rmtree("results")
    for name in HALF_FINISHED:
        try:
            execute(byzlab.build(overrides_of(name)), [pause_halfway])
        except Pause:
            keep(next(Path("results").glob("digits-*")), into / "half_finished" / name)
        if Path("results/.workers").exists():
            shutil.copytree("results/.workers", into / "half_finished" / name / ".workers")
        shutil.rmtree("results")


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record_runs(destination)
