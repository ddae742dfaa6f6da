"""One run in a screenful, for `byzlab show`."""

import math
from collections.abc import Iterator

from byzlab.errors import InputError
from byzlab.report import captions
from byzlab.report.commands import command_of
from byzlab.report.keys import ABSENT, label_of
from byzlab.report.metrics import Metric, lookup
from byzlab.report.names import Names
from byzlab.report.reading import Run

# Besides the headline, the fields that say most about a run.
NOTABLE_FIELDS = (
    *("loss", "attack_success", "lifespan", "detection_precision", "detection_recall"),
    *("false_alarm_rate", "attacker_weight_share", "aggregation_seconds", "peak_memory_mb"),
    *("seconds", "unrepaired_accuracy", "unrepaired_attack_success"),
)
_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS, _MOST_IDS = 40, 20


def overview(run: Run) -> dict[str, str]:
    facts = {"Status": run.status + f" after {run.summary.get('rounds')} rounds" * (not run.failed)}
    if run.failed:
        facts["Error"] = str(run.summary.get("error"))
    if warnings := run.warnings:
        facts["Warnings"] = "\n".join(warnings)
    pre = label_of(run, "pre")
    facts["Defence"] = label_of(run, "aggregator") + f" after {pre}" * (pre != "none")
    facts["Defence"] += f", told f = {label_of(run, 'f')}"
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
    return facts | {"Folder": str(run.path), "Repeat": command_of(run.config)}


def results_of(run: Run) -> Iterator[tuple[str, str]]:
    for field in dict.fromkeys([run.summary["headline"], *NOTABLE_FIELDS]):
        metric = Metric.of(field, [run], {})
        if (value := metric.measure(run)) is not None and math.isfinite(value):
            yield metric.title, metric.format(value)


def _course(run: Run) -> str:
    metric = Metric.of(name := run.summary["headline"], [run], {})
    try:
        values = [v * metric.scale for row in run.rounds() if (v := lookup(row, name)) is not None]
    except InputError as error:
        return str(error)
    if not values:
        return "no round was evaluated"
    low, span = min(values), (max(values) - min(values)) or 1
    shown = values[:: -math.ceil(len(values) / _MOST_BARS)][::-1]
    bars = "".join(_BARS[round((len(_BARS) - 1) * (value - low) / span)] for value in shown)
    return f"{metric.format(values[0])} {bars} {metric.format(values[-1])}"
