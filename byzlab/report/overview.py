"""One run in a screenful, for `byzlab show`."""

import math
from collections.abc import Iterator, Sequence

from byzlab.errors import InputError
from byzlab.report import captions
from byzlab.report.commands import command_of, from_anywhere
from byzlab.report.courses import course_of
from byzlab.report.keys import ABSENT, CASE, label_of
from byzlab.report.merging import spans
from byzlab.report.metrics import Metric, lookup
from byzlab.report.names import Names
from byzlab.report.reading import Run

# Besides the headline, the fields that say most about a run.
_NOTABLE_FIELDS = (
    *("mae", "r2", "loss", "attack_success", "lifespan", "detection_precision", "detection_recall"),
    *("false_alarm_rate", "attacker_weight_share"),
    *("unrepaired_accuracy", "unrepaired_attack_success"),
    *("personal_accuracy", "worst_client_accuracy", "local_accuracy"),
    *("train_loss", "gradient_norm", "optimality_gap"),
)
_COSTS = ("aggregation_seconds", "peak_memory_mb", "seconds")
_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS, _MOST_IDS = 40, 20


def overview(run: Run) -> dict[str, str]:
    facts = {"Status": run.ending + f" after {run.summary.get('rounds')} rounds" * (not run.failed)}
    if run.failed:
        facts["Error"] = str(run.summary.get("error"))
    if warnings := run.warnings:
        facts["Warnings"] = "\n".join(warnings)
    if run.cases:
        facts["Case"] = label_of(run, CASE)
    pre = label_of(run, "pre")
    facts["Defence"] = label_of(run, "aggregator") + f" after {pre}" * (pre != "none")
    told = sorted({f for f in run.summary.get("declared_f", ()) if f is not None})
    facts["Defence"] += f", told f = {' or '.join(map(str, told)) or label_of(run, 'f')}"
    if (repair := label_of(run, "repair")) not in ("none", ABSENT):
        facts["Repair"] = repair
    facts["Attack"] = label_of(run, "attack")
    if ids := [str(client) for client in run.summary.get("byzantine", ())]:
        facts["Attack"] += f", by clients {', '.join(ids[:_MOST_IDS])}" + ", ..." * (
            len(ids) > _MOST_IDS
        )
    setup = captions.setup_sentence(captions.shared_setup([run]), Names(paper=False))
    facts["Set-up"] = ", ".join(
        filter(None, [setup[len("Set-up: ") : -1], f"seed {label_of(run, 'seed')}"])
    )
    if not run.failed:
        facts |= dict(results_of(run))
        facts["By round"] = _course(run)
    return facts | {"Folder": str(run.path), "Repeat": from_anywhere(command_of(run.config), run)}


def notable_fields(runs: Sequence[Run]) -> list[str]:
    """Those that these runs have a number for, with any that a user's objective or measure adds."""
    summaries = [run.summary for run in runs if not run.failed]
    declared = (name for summary in summaries for name in summary.get("metric_info", ()))
    fields = [*(summary["headline"] for summary in summaries), *_NOTABLE_FIELDS, *declared, *_COSTS]
    return [f for f in dict.fromkeys(fields) if any(lookup(s, f) is not None for s in summaries)]


def results_of(run: Run) -> Iterator[tuple[str, str]]:
    for field in notable_fields([run]):
        metric = Metric.of(field, [run], {})
        if (value := metric.measure(run)) is not None and math.isfinite(value):
            yield metric.title, metric.format(value)


def _course(run: Run) -> str:
    """Each bar is the worst of its rounds."""
    metric = Metric.of(run.summary["headline"], [run], {})
    try:
        values = [value for _, value in course_of(run, run.rounds(), metric).points]
    except InputError as error:
        return str(error)
    if not values:
        return "no round was evaluated"
    low, extent = min(values), (max(values) - min(values)) or 1
    shown = map(max if metric.sign < 0 else min, spans(values, _MOST_BARS))
    bars = "".join(_BARS[round((len(_BARS) - 1) * (value - low) / extent)] for value in shown)
    ending = ", and then it diverged" * (run.status == "diverged")
    return f"{metric.format(values[0])} {bars} {metric.format(values[-1])}{ending}"
