"""Which way each metric is better, and its unit. Nothing is guessed from a name."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class MetricInfo(NamedTuple):
    higher_is_better: bool | None  # None: neither way
    is_share: bool = False  # it lies in [0, 1], and tables show it in percent


UNDECLARED = MetricInfo(None)

_NAMES = {
    MetricInfo(True, True): (
        "accuracy balanced_accuracy subset_accuracy token_accuracy macro_f1 micro_f1 auroc f1 "
        "precision recall smoothed_accuracy certified_accuracy certified_curve "
        "certified_by_attackers detection_precision detection_recall detection_ratio"
    ),
    MetricInfo(False, True): (
        "attack_success attack_success_by_group unpoisoned_success unpoisoned_success_by_group "
        "false_alarm_rate attacker_weight_share attacker_selection_share participation_gap "
        "abstained"
    ),
    MetricInfo(True): "r2 certified_weight_radius certified_trigger_radius",
    MetricInfo(False): (
        "loss rmse mae perplexity epsilon lifespan lifespan_by_group first_detected round rounds "
        "seconds simulated_seconds aggregation_seconds peak_memory_mb bytes_read bytes_written "
        "local_computations rounds_skipped rounds_idle rounds_f_exceeded replies_missing "
        "workers_restarted samples train_loss gradient_norm optimality_gap "
        "robustness_coefficient"
    ),
}
STANDARD = {name: measure for measure, names in _NAMES.items() for name in names.split()}

_ON_OTHER_DATA = re.compile(
    r"^((best|last|unrepaired|validation|finetuned|seen|unseen|client|personal|local|worst|group)_)+"
)
_SPREAD = "spread_of_"


def declared_in(summary: Mapping[str, Any]) -> dict[str, MetricInfo]:
    """What a run's objective said of its metrics."""
    declared = {name: MetricInfo(*pair) for name, pair in summary.get("metric_info", {}).items()}
    if (name := summary.get("headline")) is not None and name not in declared:
        declared[name] = MetricInfo(summary["higher_is_better"], info_of(name, {}).is_share)
    return declared


def info_of(field: str, declared: Mapping[str, MetricInfo]) -> MetricInfo:
    """`recall.7` is as `recall` is, and `validation_rmse` as `rmse`."""
    name = field.partition(".")[0]
    if name.startswith(_SPREAD):
        return MetricInfo(False, info_of(name.removeprefix(_SPREAD), declared).is_share)
    for known in (name, _ON_OTHER_DATA.sub("", name)):
        if known in declared or known in STANDARD:
            return declared.get(known) or STANDARD[known]
    return UNDECLARED
