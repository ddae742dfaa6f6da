"""How a backdoor fades once its attack has stopped."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from matplotlib.axes import Axes

from byzlab.errors import InputError
from byzlab.report.figures.lines import Chart, Line, curve_chart, plot_chart, runs_and_keys
from byzlab.report.grouping import split
from byzlab.report.keys import Labels, Where
from byzlab.report.loading import Source
from byzlab.report.reading import Run


def lifespan(
    source: Source,
    lines: str | Sequence[str] = "attack",
    *,
    where: Where | None = None,
    labels: Mapping[str, str] | None = None,
    emphasise: str | Sequence[str] = (),
    log: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Attack success by rounds since the attack's last, with its rate without the attack."""
    runs, keys = runs_and_keys(source, lines, where)
    return plot_chart(
        lifespan_chart(runs, keys, labels or {}), runs, keys, where, labels, ax, emphasise, log
    )


def lifespan_chart(runs: Sequence[Run], keys: Sequence[str], labels: Mapping[str, str]) -> Chart:
    runs = [run for run in runs if "last_attack_round" in run.summary]
    stops = {series: _stop(members[0]) for series, members in split(runs, keys).items()}
    poisoned, unpoisoned = (
        curve_chart(runs, keys, field, "round", labels)
        for field in ("attack_success", "unpoisoned_success")
    )
    return replace(
        poisoned,
        lines=_since(stops, poisoned),
        x_title="Rounds since the attack stopped",
        unpoisoned=_since(stops, unpoisoned),
        thresholds={100 * run.settings["success.threshold"] for run in runs},
    )


def _stop(run: Run) -> int:
    stop, *others = set(run.summary["last_attack_round"].values())
    if others:
        raise InputError(f"the groups of {run.path} stop in different rounds")
    return int(stop)


def _since(stops: Mapping[Labels, int], chart: Chart) -> dict[Labels, Line]:
    lines = {}
    for series, line in chart.lines.items():
        after = line.x >= stops[series]
        if after.any():  # A run that diverged during the attack is marked at its end.
            diverged = [max(place - int(after.argmax()), 0) for place in line.diverged]
            x = line.x[after] - stops[series]
            lines[series] = Line(x, line.mean[after], line.deviation[after], diverged)
    return lines
