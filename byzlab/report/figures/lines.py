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
from byzlab.report.courses import course_of
from byzlab.report.figures.scales import log_axes, log_scale
from byzlab.report.figures.style import Legend, add_legend, canvas, line_styles, plain
from byzlab.report.grouping import differing, seeds_of_one_setup, split
from byzlab.report.headings import Headings
from byzlab.report.keys import Labels, Where, check_keys, group_of, is_case, label_of
from byzlab.report.loading import Source, gather
from byzlab.report.metrics import Metric, headline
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
    diverged: Sequence[int] = ()  # places along x; the mean is NaN if no run has a value there


@dataclass(frozen=True)
class Chart:
    lines: Mapping[Labels, Line]
    x_title: str
    y_title: str
    is_share: bool
    sign: int  # as the metric's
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
    log: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """A per-round field against `round`, `simulated_seconds`, `samples` or `bytes_written`."""
    runs, keys = runs_and_keys(source, lines, where)
    chart = curve_chart(runs, keys, field or headline(runs), x, labels or {})
    return plot_chart(chart, runs, keys, where, labels, ax, emphasise, log)


def attacker_share(
    source: Source,
    lines: str | Sequence[str] = "aggregator",
    metric: str | None = None,
    *,
    where: Where | None = None,
    labels: Mapping[str, str] | None = None,
    emphasise: str | Sequence[str] = (),
    log: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """A metric against the attackers' share of the clients. Runs with no attack give the zero."""
    everything = gather(source)
    runs, keys = runs_and_keys(everything, lines, where)
    titled = Metric.of(metric, runs, labels or {})
    chart = share_chart(runs, keys, titled, everything)
    return plot_chart(chart, runs, keys, where, labels, ax, emphasise, log)


def curve_chart(
    runs: Sequence[Run], keys: Sequence[str], field: str, x: str, labels: Mapping[str, str]
) -> Chart:
    metric, lines = Metric.of(field, runs, labels), {}
    for series, members in split(runs, keys).items():
        traces = [_trace(run, metric, x) for run in seeds_of_one_setup(members) if not run.failed]
        if any(len(trace.x) or trace.diverged_at is not None for trace in traces):
            lines[series] = _average(traces)
    if all(np.isnan(line.mean).all() for line in lines.values()):
        lines = {}
    needs = f"no run's rounds.jsonl has `{field}`" + f" with `{x}`" * (x != "round")
    return Chart(
        lines,
        field_title(x),
        metric.title,
        metric.scale == 100,
        metric.sign,
        needs=f"{needs} by round",
    )


def _follows_share(key: str, runs: Sequence[Run]) -> bool:
    """A rule's own parameter may be set to the number of attackers."""
    is_count = all(run.settings.get(key) == run.settings.get("num_byzantine") for run in runs)
    return is_count or group_of(key) in (*SHARE_KEYS, "scenario")


def share_chart(
    runs: Sequence[Run], keys: Sequence[str], metric: Metric, baselines: Sequence[Run]
) -> Chart:
    """Each line's point at zero is the matching run without an attack in `baselines`."""
    unattacked = group_by((r for r in baselines if not r.failed and not _share(r)), _peacetime)
    lines = {}
    for labels, members in split((run for run in runs if not run.failed), keys).items():
        if not (attacked := [run for run in members if _share(run)]):
            continue
        if other := [key for key in differing(attacked) if not _follows_share(key, attacked)]:
            raise InputError(
                f"the points of a line differ in {other[0]}: choose one value with --where"
            )
        points = group_by(attacked, _share)
        if twins := unattacked.get(_peacetime(attacked[0])):
            points[0.0] = _zero_point(twins, attacked)
        cells = {share: Cell.measure(metric, points[share]) for share in sorted(points)}
        if cells := {
            share: cell for share, cell in cells.items() if cell.values or cell.status == "diverged"
        }:
            lines[labels] = Line(
                np.array(list(cells)),
                np.array([cell.mean for cell in cells.values()], dtype=float),
                np.array([cell.deviation or 0 for cell in cells.values()]),
                [place for place, cell in enumerate(cells.values()) if cell.diverged],
            )
    return Chart(
        lines, "Attackers (% of clients)", metric.title, metric.scale == 100, metric.sign, True
    )


def set_scales(ax: Axes, charts: Collection[Chart], log: str | Sequence[str]) -> None:
    """The same for all the panels of a figure, which `charts` are."""
    lines = [line for c in charts for line in (*c.lines.values(), *c.unpoisoned.values())]
    if "x" in (axes := log_axes(log)):
        name, settings = log_scale(line.x for line in lines)
        ax.set_xscale(name, **settings)
    if "y" in axes:
        name, settings = log_scale(line.mean for line in lines)
        ax.set_yscale(name, **settings)


def draw_chart(ax: Axes, chart: Chart, styles: Mapping[Labels, dict[str, Any]]) -> None:
    for labels, style in styles.items():
        if (line := chart.lines.get(labels)) is None:
            continue
        peers = [at for at in styles if styles[at]["linewidth"] == style["linewidth"]]
        marked = _marked(ax, line.x, peers.index(labels) / len(peers))
        ax.plot(line.x, line.mean, markevery=None if chart.is_sparse else marked, **style)
        low, high = line.mean - line.deviation, line.mean + line.deviation
        if chart.is_share:
            low, high = low.clip(0, 100), high.clip(0, 100)
        if ax.get_yscale() == "log":  # A band that reaches 0 would stretch the axis without end.
            low = np.maximum(low, line.mean / 10)
        ax.fill_between(line.x, low, high, color=style["color"], alpha=0.15, linewidth=0)
        _mark_divergence(ax, line, style["color"], worst_edge=float(chart.sign <= 0))
        if (clean := chart.unpoisoned.get(labels)) is not None:
            ax.plot(clean.x, clean.mean, color=style["color"], **_UNPOISONED)
    for threshold in chart.thresholds:
        ax.axhline(threshold, **_THRESHOLD)
    ax.set(xlabel=plain(chart.x_title), ylabel=plain(chart.y_title))
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    elif chart.is_sparse:  # Its few points may all lie between two powers of ten.
        places = sorted({float(x) for line in chart.lines.values() for x in line.x})
        ax.set_xticks(places, [f"{x:.3g}" for x in places])
        ax.set_xticks([], minor=True)
    ax.grid(axis="y", color="0.9", linewidth=0.5)
    ax.set_axisbelow(True)
    ax.margins(x=0.03)


def _marked(ax: Axes, x: np.ndarray, shift: float) -> list[int]:
    """Places evenly spread along the axis. Each line is shifted, in case some coincide."""
    along = ax.xaxis.get_transform().transform(x)
    shares = (np.arange(_MARKERS_PER_LINE) + shift) / _MARKERS_PER_LINE
    wanted = along[0] + shares * (along[-1] - along[0])
    return sorted(set(np.abs(along[:, None] - wanted).argmin(axis=0).tolist()))


def _mark_divergence(ax: Axes, line: Line, colour: str, worst_edge: float) -> None:
    """A cross on the line; or, if no value is left, on the edge of the plot where worse is."""
    x, y = line.x[list(line.diverged)], line.mean[list(line.diverged)]
    if (is_on_line := ~np.isnan(y)).any():
        ax.plot(x[is_on_line], y[is_on_line], color=colour, **_DIVERGED)
    for end in x[~is_on_line]:
        ax.axvline(end, color=colour, linewidth=0.5, linestyle=":")
        at_edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot([end], [worst_edge], color=colour, **at_edge, **_DIVERGED)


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
        logger.warning("no line for %s: no run there has %s", "; ".join(lacking), charts[0].y_title)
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


def runs_and_keys(
    source: Source, lines: str | Sequence[str], where: Where | None
) -> tuple[list[Run], list[str]]:
    runs, keys = gather(source, where), [lines] if isinstance(lines, str) else list(lines)
    check_keys(runs, keys)
    return runs, NamedCases(runs).completed(keys)


def plot_chart(
    chart: Chart,
    runs: Sequence[Run],
    keys: Sequence[str],
    where: Where | None,
    labels: Mapping[str, str] | None,
    ax: Axes | None,
    emphasise: str | Sequence[str],
    log: str | Sequence[str],
) -> Axes:
    names = [emphasise] if isinstance(emphasise, str) else emphasise
    styles = styles_for([chart], runs, keys, where or {}, names)
    series, asked = list(split(runs, keys)), [key for key in keys if not is_case(key)]
    headings = Headings(keys, series, NamedCases(runs), asked, Names(labels))
    phrases = dict(zip(series, headings.phrases(), strict=True))
    with canvas(ax) as axes:
        set_scales(axes, [chart], log)
        draw_chart(axes, chart, styles)
        add_legend(axes, legend_for([chart], styles, phrases), width=2.9)
    return axes


@dataclass(frozen=True)
class _Trace:
    x: np.ndarray
    y: np.ndarray
    diverged_at: float | None
    last_x: float  # after which it has no value

    def on(self, grid: np.ndarray) -> np.ndarray:
        """Seeds may be evaluated at different times: each holds its value until its next one."""
        held = np.append(np.nan, self.y)[np.searchsorted(self.x, grid, side="right")]
        return np.where(grid <= self.last_x, held, np.nan)


def _trace(run: Run, metric: Metric, x: str) -> _Trace:
    points, diverged_at, ruined = course_of(run, run.rounds(), metric, x)
    last_x = np.inf
    if diverged_at is not None and ruined is not None:
        ends = [diverged_at, run.settings["rounds"]] if x == "round" else [diverged_at]
        points += [(end, ruined) for end in ends]
    elif diverged_at is not None:  # Its last healthy value would flatter the mean.
        last_x = points[-1][0] if points else -np.inf
    xs, ys = np.array(points, dtype=float).reshape(-1, 2).T
    return _Trace(xs, ys, diverged_at, last_x)


def _average(traces: Sequence[_Trace]) -> Line:
    ends = [trace.diverged_at for trace in traces if trace.diverged_at is not None]
    start = max((trace.x[0] for trace in traces if len(trace.x)), default=np.inf)
    grid = np.concatenate([trace.x for trace in traces])
    grid = np.union1d(grid[grid >= start], ends)
    values = np.ma.masked_invalid([trace.on(grid) for trace in traces])
    values[:, grid < start] = np.ma.masked
    mean, deviation = values.mean(axis=0).filled(np.nan), values.std(axis=0, ddof=1).filled(0)
    return Line(grid, mean, deviation, np.searchsorted(grid, ends).tolist())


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
