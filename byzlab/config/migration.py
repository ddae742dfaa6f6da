"""A stored config as today's code would have written it."""

from collections.abc import Callable, Mapping
from typing import Any

from byzlab.config.aliases import own_name

# What b3707c3 did, in the groups that it didn't have.
ADDED_GROUPS = {
    "objective": {"_target_": "byzlab.objectives.Classification", "name": "classification"},
    "algorithm": {"_target_": "byzlab.algorithms.Algorithm", "name": "plain"},
    "num_fake": 0,
    "start_from": {"path": None, "public": None, "file_sha256": None},
    "success": {"unpoisoned": None, "threshold": 0.5},
}

_FLDETECTOR = "byzlab.aggregators.fldetector.FLDetector"  # b3707c3's never restarted

_SHIPPED_OPTIONS = {
    "aggregator": (
        "bulyan caf centered_clipping cge clipped_clustering dnc flame fldetector fltrust "
        "foolsgold geometric_median history_guard krum mda meamed mean median mudhog "
        "mudhog_released multi_krum oracle residual robust_lr sign_vote signguard smea "
        "trimmed_mean weak_dp"
    ),
    "attack": (
        "adaptive_alie adaptive_ipm additive_noise alie backdoor dba fang_krum fang_trim "
        "free_rider gaussian inflate_loss inflate_size ipm label_flip mimic min_max min_sum "
        "model_replacement neurotoxin none nonfinite semantic sign_flip targeted_flip unreliable"
    ),
    "collection": "plain secret_shared",
    "dataset": (
        "cifar10 cifar100 csv custom digits fashion_mnist femnist leaf mnist npz shakespeare torch"
    ),
    "experiment": (
        "audit bucketing_mimic demo history_guard mudhog_fashion mudhog_mnist power_of_choice"
    ),
    "instructions": "by_size by_speed callable constant cosine step_decay table",
    "model": (
        "bucketing_cnn char_lstm cnn custom lenet logreg mlp mudhog_fashion mudhog_mnist resnet18"
    ),
    "partition": "dirichlet iid natural quantity shards similarity sorted",
    "pre": "arc bucketing clip nnm none",
    "resources": "equal file lognormal",
    "scenario": "custom mudhog_exp1 mudhog_exp2 none",
    "schedule": "asynchronous synchronous",
    "selection": (
        "afl data_size power_of_choice power_of_choice_batch power_of_choice_stale uniform"
    ),
    "server": "fedadam fedavg fedavgm",
    "transport": "grpc in_process",
}


def was_shipped(file: str) -> bool:
    """Whether b3707c3 had this file under conf/, so that no user's file ever replaced it."""
    group, _, option = file.removesuffix(".yaml").rpartition("/")
    return (
        group.partition("/")[0] in ("", "hydra")
        or option in _SHIPPED_OPTIONS.get(group, "").split()
    )


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    if "objective" in stored:
        return dict(stored)
    config = respelt({**stored, **ADDED_GROUPS}, own_name)
    if (rule := config.get("aggregator")) and rule.get("_target_") == _FLDETECTOR:
        rule.update(_target_=f"{_FLDETECTOR}NoRestart", name="fldetector_no_restart")
    return config


def respelt(node: Any, spell: Callable[[str], str]) -> Any:
    """With one spelling of each `_target_`, so that equal settings are equal configs."""
    if isinstance(node, list):
        return [respelt(item, spell) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: spell(value) if key == "_target_" and isinstance(value, str) else respelt(value, spell)
        for key, value in node.items()
    }
