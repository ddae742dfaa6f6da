"""One line for each method, with a band of one standard deviation over its seeds."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from byzlab.errors import InputError
from byzlab.report.cases import NamedCases
from byzlab.report.cells import Cell
from byzlab.report.figures.style import Legend, add_legend, canvas, line_styles, plain
from byzlab.report.grouping import differing, seeds_of_one_setup, split
from byzlab.report.headings import Headings
from byzlab.report.keys import Labels, Where, check_keys, group_of, is_case, label_of
from byzlab.report.loading import Source, gather
from byzlab.report.metrics import Metric, headline, lookup
from byzlab.report.names import Names, field_title
from byzlab.report.reading import Run
from byzlab.report.versions import group_by

logger = logging.getLogger(__name__)

SHARE_KEYS = ("num_byzantine", "num_fake", "f")  # what moves along the axis of the attackers' share
_NEEDS_ATTACK = "no attacked run has this metric"
_MARKERS_PER_LINE = 5
_DIVERGED: dict[str, Any] = {"marker": "x", "markersize": 5, "linestyle": "", "zorder": 4}
_UNPOISONED: dict[str, Any] = {"linestyle": ":", "linewidth": 0.8}
_THRESHOLD: dict[str, Any] = {"color": "0.6", "linewidth": 0.6, "zorder": 1}


@dataclass(frozen=True)
class Line:
    x: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    diverged: Sequence[int] = ()  # places along x


@dataclass(frozen=True)
class Chart:
    lines: Mapping[Labels, Line]
    x_title: str
    y_title: str
    is_share: bool
    is_sparse: bool = False  # every point gets a marker
    unpoisoned: Mapping[Labels, Line] = field(default_factory=dict)
    thresholds: Collection[float] = ()
    needs: str = _NEEDS_ATTACK  # why it would have no line


def curves(
    source: Source,
    lines: str | Sequence[str] = "aggregator",
    field: str | None = None,
    x: str = "round",
    *,
    where: Where | None = None,
    labels: Mapping[str, str] | None = None,
    emphasise: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """A per-round field against `round` or `simulated_seconds`."""
    runs, keys = _runs_and_keys(source, lines, where)
    chart = curve_chart(runs, keys, field or headline(runs), x, labels or {})
    return _plot(chart, runs, keys, where, labels, ax, emphasise)


def attacker_share(
    source: Source,
    lines: str | Sequence[str] = "aggregator",
    metric: str | None = None,
    *,
    where: Where | None = None,
    labels: Mapping[str, str] | None = None,
    emphasise: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """A metric against the attackers' share of the clients. Runs with no attack give the zero."""
    everything = gather(source)
    runs, keys = _runs_and_keys(everything, lines, where)
    titled = Metric.of(metric, runs, labels or {})
    chart = share_chart(runs, keys, titled, everything)
    return _plot(chart, runs, keys, where, labels, ax, emphasise)


def curve_chart(
    runs: Sequence[Run], keys: Sequence[str], field: str, x: str, labels: Mapping[str, str]
) -> Chart:
    metric, lines = Metric.of(field, runs, labels), {}
    for series, members in split(runs, keys).items():
        traces = [_trace(run, metric, x) for run in seeds_of_one_setup(members) if not run.failed]
        if traces := [trace for trace in traces if len(trace.x)]:
            lines[series] = _average(traces)
    needs = f"no run's rounds.jsonl has `{field}`" + f" with `{x}`" * (x != "round")
    return Chart(
        lines, field_title(x), metric.title, metric.scale == 100, needs=f"{needs} by round"
    )


def share_chart(
    runs: Sequence[Run], keys: Sequence[str], metric: Metric, baselines: Sequence[Run]
) -> Chart:
    """Each line's point at zero is the matching run without an attack in `baselines`."""
    unattacked = group_by((r for r in baselines if not r.failed and not _share(r)), _peacetime)
    lines = {}
    for labels, members in split((run for run in runs if not run.failed), keys).items():
        if not (attacked := [run for run in members if _share(run)]):
            continue
        if other := [
            key for key in differing(attacked) if group_of(key) not in (*SHARE_KEYS, "scenario")
        ]:
            raise InputError(
                f"the points of a line differ in {other[0]}: choose one value with --where"
            )
        points = group_by(attacked, _share)
        if twins := unattacked.get(_peacetime(attacked[0])):
            points[0.0] = _zero_point(twins, attacked)
        cells = {share: Cell.measure(metric, points[share]) for share in sorted(points)}
        if cells := {share: cell for share, cell in cells.items() if cell.values}:
            lines[labels] = Line(
                np.array(list(cells)),
                np.array([cell.mean for cell in cells.values()]),
                np.array([cell.deviation or 0 for cell in cells.values()]),
                [place for place, cell in enumerate(cells.values()) if cell.diverged],
            )
    return Chart(lines, "Attackers (% of clients)", metric.title, metric.scale == 100, True)


def draw_chart(ax: Axes, chart: Chart, styles: Mapping[Labels, dict[str, Any]]) -> None:
    for number, (labels, style) in enumerate(styles.items()):
        if (line := chart.lines.get(labels)) is None:
            continue
        step = 1 if chart.is_sparse else max(len(line.x) // _MARKERS_PER_LINE, 1)
        stagger = number * step // len(styles)  # Lines that coincide keep their markers apart.
        ax.plot(line.x, line.mean, markevery=(stagger, step), **style)
        low, high = line.mean - line.deviation, line.mean + line.deviation
        if chart.is_share:
            low, high = low.clip(0, 100), high.clip(0, 100)
        ax.fill_between(line.x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        if places := list(line.diverged):
            ax.plot(line.x[places], line.mean[places], color=style["color"], **_DIVERGED)
        if (clean := chart.unpoisoned.get(labels)) is not None:
            ax.plot(clean.x, clean.mean, color=style["color"], **_UNPOISONED)
    for threshold in chart.thresholds:
        ax.axhline(threshold, **_THRESHOLD)
    ax.set(xlabel=plain(chart.x_title), ylabel=plain(chart.y_title))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.grid(axis="y", color="0.9", linewidth=0.5)
    ax.set_axisbelow(True)
    ax.margins(x=0.03)


def styles_for(
    charts: Sequence[Chart],
    runs: Sequence[Run],
    keys: Sequence[str],
    order: Where,
    emphasise: Sequence[str],
) -> Mapping[Labels, dict[str, Any]]:
    """One style for each method of these runs, the same in every panel and for every metric."""
    if not (drawn := {labels for chart in charts for labels in chart.lines}):
        raise InputError(f"nothing to draw: {charts[0].needs if charts else _NEEDS_ATTACK}")
    series = NamedCases(runs).ordered(keys, split(runs, keys), order)
    if lacking := [",".join(labels) for labels in series if labels not in drawn]:
        logger.warning(
            "no line for %s: %s is undefined there", "; ".join(lacking), charts[0].y_title
        )
    styles = line_styles(keys, series, emphasise)
    return {labels: style for labels, style in styles.items() if labels in drawn}


def legend_for(
    charts: Sequence[Chart],
    styles: Mapping[Labels, dict[str, Any]],
    phrases: Mapping[Labels, str],
) -> Legend:
    entries = [(Line2D([], [], **style), phrases[at]) for at, style in styles.items()]
    if any(line.diverged for chart in charts for line in chart.lines.values()):
        entries.append((Line2D([], [], color="black", **_DIVERGED), "A run diverged"))
    if any(chart.unpoisoned for chart in charts):
        entries.append((Line2D([], [], color="black", **_UNPOISONED), "Never poisoned"))
    if any(chart.thresholds for chart in charts):
        entries.append((Line2D([], [], **_THRESHOLD), "Threshold"))
    return [entry for entry in entries if entry[1]]


def _runs_and_keys(
    source: Source, lines: str | Sequence[str], where: Where | None
) -> tuple[list[Run], list[str]]:
    runs, keys = gather(source, where), [lines] if isinstance(lines, str) else list(lines)
    check_keys(runs, keys)
    return runs, NamedCases(runs).completed(keys)


def _plot(
    chart: Chart,
    runs: Sequence[Run],
    keys: Sequence[str],
    where: Where | None,
    labels: Mapping[str, str] | None,
    ax: Axes | None,
    emphasise: str | Sequence[str] = (),
) -> Axes:
    names = [emphasise] if isinstance(emphasise, str) else emphasise
    styles = styles_for([chart], runs, keys, where or {}, names)
    series, asked = list(split(runs, keys)), [key for key in keys if not is_case(key)]
    headings = Headings(keys, series, NamedCases(runs), asked, Names(labels))
    phrases = dict(zip(series, headings.phrases(), strict=True))
    with canvas(ax) as axes:
        draw_chart(axes, chart, styles)
        add_legend(axes, legend_for([chart], styles, phrases), width=2.9)
    return axes


@dataclass(frozen=True)
class _Trace:
    x: np.ndarray
    y: np.ndarray
    diverged_at: float | None = None


def _trace(run: Run, metric: Metric, x: str) -> _Trace:
    rows = run.rounds()
    pairs = [(lookup(row, x), lookup(row, metric.field)) for row in rows]
    points = [pair for pair in pairs if None not in pair]
    diverged_at = lookup(rows[-1], x) if rows and run.status == "diverged" else None
    if diverged_at is not None and metric.field in ("accuracy", "attack_success"):
        ends = [diverged_at, run.settings["rounds"]] if x == "round" else [diverged_at]
        if (worst := lookup(run.summary, metric.field)) is not None:
            points += [(end, worst) for end in ends]
    values = np.array(points, dtype=float).reshape(-1, 2)
    return _Trace(values[:, 0], values[:, 1] * metric.scale, diverged_at)


def _average(traces: Sequence[_Trace]) -> Line:
    """Seeds may be evaluated at different times: each holds its value until its next one."""
    grid = np.unique(np.concatenate([trace.x for trace in traces]))
    grid = grid[grid >= max(trace.x[0] for trace in traces)]
    values = np.stack([t.y[np.searchsorted(t.x, grid, side="right") - 1] for t in traces])
    deviation = values.std(axis=0, ddof=1) if len(traces) > 1 else np.zeros(len(grid))
    ends = [trace.diverged_at for trace in traces if trace.diverged_at is not None]
    places = np.searchsorted(grid, ends).clip(max=len(grid) - 1)
    return Line(grid, values.mean(axis=0), deviation, places.tolist())


def _share(run: Run) -> float:
    if label_of(run, "attack") == "none":
        return 0.0
    everyone = run.settings["num_clients"] + run.settings.get("num_fake", 0)
    return float(100 * len(run.summary["byzantine"]) / everyone)


def _peacetime(run: Run) -> frozenset[tuple[str, Any]]:
    about_attack = ("attack", "scenario", *SHARE_KEYS)
    return frozenset(item for item in run.setup if group_of(item[0]) not in about_attack)


def _zero_point(twins: Sequence[Run], attacked: Sequence[Run]) -> list[Run]:
    """The unattacked runs with the line's f if it has only one, else with the smallest f."""
    declared = {run.settings["f"] for run in attacked}

    def distance(run: Run) -> tuple[Any, ...]:
        has_own_f = declared == {run.settings["f"]}
        is_none = label_of(run, "attack") == "none"
        return not has_own_f, run.settings["f"], not is_none, run.settings["num_byzantine"]

    nearest = min(twins, key=distance)
    return [run for run in twins if run.setup == nearest.setup]
