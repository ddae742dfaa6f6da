"""Figures of one run: what happened to each client, and to each class."""

from collections import Counter
from itertools import cycle, groupby
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from byzlab.errors import InputError, unknown
from byzlab.report.figures.matrix import ink_on
from byzlab.report.figures.style import COLUMN, GREY, Legend, add_legend, canvas, plain
from byzlab.report.graph import is_gossip
from byzlab.report.grouping import differing
from byzlab.report.keys import Where
from byzlab.report.loading import Source, gather
from byzlab.report.merging import MOST_COLUMNS, spans
from byzlab.report.outcomes import HONEST, OUTCOMES, by_role, gravest_outcomes, roles_of
from byzlab.report.palette import COLOURS
from byzlab.report.reading import Run

NORMS = {"last": "Last update", "short": "Short history", "long": "Long history"}
TIMELINE_SIZE, CONFUSION_SIZE = (COLUMN, 3.2), (COLUMN, 2.8)
_ROLE_COLOURS = (COLOURS[1], COLOURS[0], *COLOURS[2:])
_LABELLED_CLIENTS = 40
_MOST_BARS = 300  # More would be thinner than a line.
_LABELLED_CLASSES = 20
_ANNOTATED_CLASSES = 12


def verdicts(source: Source, *, where: Where | None = None, ax: Axes | None = None) -> Axes:
    """Client by round: whom the defence excluded or flagged, against who was attacking."""
    if is_gossip(run := one_run(source, where)):
        raise InputError("each node of a gossip run judges for itself: draw its graph instead")
    rows, roles = run.rounds(), roles_of(run)
    clients = by_role(roles)
    place = {client: y for y, client in enumerate(clients)}
    codes = {outcome: code for code, outcome in enumerate(OUTCOMES)}
    columns = spans(rows, MOST_COLUMNS)
    length = len(columns[0])
    grid = np.zeros((len(clients), len(columns)), dtype=int)
    for x, column in enumerate(columns):
        for client, outcome in gravest_outcomes(column).items():
            grid[place[client], x] = codes[outcome]
    with canvas(ax, TIMELINE_SIZE) as axes:
        axes.imshow(
            grid,
            cmap=ListedColormap(list(OUTCOMES.values())),
            vmin=-0.5,
            vmax=len(codes) - 0.5,
            extent=(0.5, length * len(columns) + 0.5, len(clients) - 0.5, -0.5),
            aspect="auto",
            interpolation="none",
        )
        ends, names = [0], []
        for role, members in groupby(clients, roles.get):
            ends.append(ends[-1] + len(list(members)))
            names.append(plain(f"{role} ({ends[-1] - ends[-2]})"))
        for end in ends[1:-1]:
            axes.axhline(end - 0.5, color="black", linewidth=0.5)
        axes.set_yticks((np.array(ends[:-1]) + ends[1:] - 1) / 2, names)
        axes.tick_params(axis="y", length=0)
        step = -(-len(clients) // _LABELLED_CLIENTS)
        ids = axes.secondary_yaxis("right")
        ids.set_ticks(range(0, len(clients), step), [str(client) for client in clients[::step]])
        ids.tick_params(labelsize=min(7, 170 * step / len(clients)), length=1.5, pad=1.5)
        ids.set_ylabel("Client id")
        axes.spines[:].set_visible(True)
        title = "Round" + f" (the gravest of each {length})" * (length > 1)
        axes.set(xlabel=title, ylabel="Clients, by true role", xlim=(0.5, len(rows) + 0.5))
        axes.xaxis.set_major_locator(_whole_numbers())
        legend = [
            (Patch(facecolor=colour, edgecolor="0.5", linewidth=0.3), outcome)
            for outcome, colour in OUTCOMES.items()
            if (grid == codes[outcome]).any()
        ]
        add_legend(axes, legend, width=2.9)
    return axes


def norms(
    source: Source,
    kind: Literal["last", "short", "long"] = "last",
    *,
    where: Where | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The norm of each client's last update, short history or long history, coloured by role."""
    if kind not in NORMS:
        raise unknown("norm", kind, NORMS)
    run = one_run(source, where)
    with canvas(ax) as axes:
        add_legend(axes, draw_norms(axes, run, kind), width=2.9)
    return axes


def selection_counts(source: Source, *, where: Where | None = None, ax: Axes | None = None) -> Axes:
    """How often each client was selected, coloured by role."""
    run = one_run(source, where)
    counts = Counter(client for row in run.rounds() for client in row["selected"])
    roles = roles_of(run)
    colours = _role_colours(roles)
    with canvas(ax, (COLUMN, 2.0)) as axes:
        heights = [counts[client] for client in roles]
        if len(roles) <= _MOST_BARS:
            axes.bar(list(roles), heights, color=[colours[role] for role in roles.values()])
        else:
            chosen = sorted(counts, key=lambda client: roles[client] != HONEST)
            tops, tints = ([counts[c] for c in chosen], [colours[roles[c]] for c in chosen])
            axes.vlines(chosen, 0, tops, tints, linewidth=0.5, rasterized=True)
            axes.set_ylim(bottom=0)
        even = axes.axhline(float(np.mean(heights)), color="black", linewidth=0.7, linestyle="--")
        axes.set(xlabel="Client", ylabel="Times selected", xlim=(-0.7, len(roles) - 0.3))
        axes.xaxis.set_major_locator(_whole_numbers())
        axes.yaxis.set_major_locator(_whole_numbers())
        legend = [(Patch(color=colour), role) for role, colour in colours.items()]
        add_legend(axes, [*legend, (even, "Even share")], width=2.9)
    return axes


def class_mix(source: Source, *, where: Where | None = None, ax: Axes | None = None) -> Axes:
    """Each client's training samples in each class."""
    run = one_run(source, where)
    counts = np.array(_field(run, "class_counts"))
    with canvas(ax, (COLUMN, 2.0)) as axes:
        image = axes.imshow(counts.T, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
        axes.set(xlabel="Client", ylabel="Class")
        axes.xaxis.set_major_locator(_whole_numbers())
        axes.set_yticks(*_class_ticks(run, counts.shape[1]))
        axes.spines[:].set_visible(True)
        axes.figure.colorbar(image, ax=axes, label="Training samples", pad=0.02)
    return axes


def confusion(source: Source, *, where: Where | None = None, ax: Axes | None = None) -> Axes:
    """The final model's predictions, in percent of each true class."""
    run = one_run(source, where)
    counts = np.array(_field(run, "confusion"))
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    colours = colormaps["Blues"]
    with canvas(ax, CONFUSION_SIZE) as axes:
        image = axes.imshow(shares, cmap=colours, vmin=0, vmax=100, interpolation="none")
        if len(counts) <= _ANNOTATED_CLASSES:
            for true, predicted in np.argwhere(shares.round() > 0):
                share = shares[true, predicted]
                ink: dict[str, Any] = {"color": ink_on(colours, share / 100), "fontsize": 6.5}
                axes.text(predicted, true, f"{share:.0f}", ha="center", va="center_baseline", **ink)
        ticks, names = _class_ticks(run, len(counts))
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(ticks, names, **(slant if max(map(len, names)) > 2 else {}))
        axes.set_yticks(ticks, names)
        axes.set(xlabel="Predicted class", ylabel="True class")
        axes.spines[:].set_visible(True)
        beside = axes.inset_axes((1.03, 0, 0.04, 1))
        axes.figure.colorbar(image, cax=beside, label="Share of the true class (%)")
    return axes


def draw_norms(ax: Axes, run: Run, kind: str) -> Legend:
    rows, roles = [row for row in run.rounds() if "norms" in row], roles_of(run)
    if not rows:
        raise InputError(f"{run.path} has no norms: run it with log.norms=true")
    traces: dict[int, list[tuple[int, float | None]]] = {client: [] for client in roles}
    for row in rows:
        for client, values in row["norms"].items():
            traces[int(client)].append((row["round"], values[kind]))
    colours = _role_colours(roles)
    dashes: dict[str, Any] = dict(zip(colours, cycle(("-", "-", "--", "-.", ":"))))
    for role, clients in groupby(by_role(roles), roles.__getitem__):
        # One line for each role, broken between its clients.
        points = [point for c in clients if traces[c] for point in (*traces[c], (np.nan, None))]
        x, y = np.array(points, dtype=float).reshape(-1, 2).T
        ax.plot(x, y, color=colours[role], linestyle=dashes[role], linewidth=0.6)
    ax.set(xlabel="Round", ylabel=f"{NORMS[kind]}, L2 norm", yscale="log")
    ax.xaxis.set_major_locator(_whole_numbers())
    return [(Line2D([], [], color=colours[role], linestyle=dashes[role]), role) for role in colours]


def one_run(source: Source, where: Where | None) -> Run:
    runs = gather(source, where)
    if len(runs) > 1:
        keys = ", ".join(differing(runs) or ["seed"])
        raise InputError(f"this figure shows one run, not {len(runs)}: choose one by {keys}")
    if runs[0].failed:
        raise InputError(f"{runs[0].path} has no result: {runs[0].summary.get('error')}")
    if "thinned_for" in runs[0].summary:
        raise InputError(f"{runs[0].path} is a small copy, without the data on each client")
    return runs[0]


def _role_colours(roles: dict[int, str]) -> dict[str, str]:
    present = set(roles.values())
    others = dict(zip(sorted(present - {HONEST}), cycle(_ROLE_COLOURS)))
    return {HONEST: GREY, **others} if HONEST in present else others


def _field(run: Run, name: str) -> Any:
    if name not in run.summary:
        raise InputError(f"the summary of {run.path}, a {run.status} run, has no {name}")
    return run.summary[name]


def _class_ticks(run: Run, num_classes: int) -> tuple[range, list[str]]:
    names = run.summary.get("class_names") or range(num_classes)
    ticks = range(0, num_classes, 1 if num_classes <= _LABELLED_CLASSES else -(-num_classes // 12))
    return ticks, [plain(str(names[tick])) for tick in ticks]


def _whole_numbers() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
