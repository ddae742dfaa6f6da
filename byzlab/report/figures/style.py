"""The look of every figure: a paper's column widths, and colours that everyone can tell apart."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from byzlab.errors import unknown
from byzlab.report.keys import Labels
from byzlab.report.palette import looks

COLUMN, PAGE = 3.3, 6.9  # inches
_LONGEST_LINE = 44  # of a legend, in characters: what one column holds
GREY = "#BBBBBB"
_DASHES = (
    "-",
    (0, (4, 1.2)),
    (0, (1, 1)),
    (0, (5, 1, 1, 1)),
    (0, (2, 2.5)),
    (0, (4, 1, 1, 1, 1, 1)),
)
_PLAIN = {"linewidth": 1.0, "markersize": 3.0}
_EMPHASISED = {"linewidth": 2.0, "markersize": 4.5, "zorder": 3.0}
# Thicker, several would hide each other.
_SEVERAL_EMPHASISED = {**_EMPHASISED, "linewidth": 1.2, "markersize": 5.5}
_RECEDING = {"linewidth": 0.8, "markersize": 2.5, "alpha": 0.7}
_PAPER: dict[Any, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.labelsize": 8,
    "figure.constrained_layout.use": True,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.usetex": False,
}

Legend = Sequence[tuple[Artist, str]]


def paper_style() -> Any:
    return mpl.rc_context(_PAPER)


@contextmanager
def canvas(ax: Axes | None, size: tuple[float, float] = (COLUMN, 2.6)) -> Iterator[Axes]:
    """The caller's axes in the caller's style, or new ones in ours."""
    if ax is not None:
        yield ax
        return
    from matplotlib import pyplot

    with paper_style():
        yield pyplot.subplots(figsize=size)[1]


def plain(text: str) -> str:
    """Matplotlib would set text between dollar signs as a formula."""
    return text.replace("$", r"\$")


def line_styles(
    keys: Sequence[str], series: Sequence[Labels], emphasise: Sequence[str] = ()
) -> dict[Labels, dict[str, Any]]:
    styles, heavy = {}, emphasised(series, emphasise)
    stressed = _EMPHASISED if len(heavy) == 1 else _SEVERAL_EMPHASISED
    for labels, look in looks(keys, series, heavy).items():
        weight = _PLAIN if not heavy else stressed if labels in heavy else _RECEDING
        style = {"color": look.colour, "marker": look.marker, "linestyle": _DASHES[look.dash]}
        rim = {"markeredgecolor": "white", "markeredgewidth": 0.5 * (labels in heavy)}
        styles[labels] = {**style, **weight, **rim}
    return styles


def emphasised(series: Sequence[Labels], names: Sequence[str]) -> set[Labels]:
    known = {label for labels in series for label in labels}
    for name in set(names) - known:
        raise unknown("method", name, known)
    return {labels for labels in series if set(labels) & set(names)}


def legend_height(entries: Legend, width: float) -> float:
    labels, columns = _legend_layout(entries, width)
    return 0.15 * math.ceil(sum(1 + label.count("\n") for label in labels) / columns)


def _legend_layout(entries: Legend, width: float) -> tuple[list[str], int]:
    """The labels, wrapped, and the number of columns."""
    labels = [fill(label, _LONGEST_LINE) for _, label in entries]
    longest = max((len(line) for label in labels for line in label.splitlines()), default=0)
    rows = math.ceil(len(labels) / max(int(width / (0.6 + 0.052 * longest)), 1))
    return labels, math.ceil(len(labels) / rows) if labels else 1


def add_legend(target: Axes | FigureBase, entries: Legend, width: float = COLUMN) -> None:
    """Above the plot, where it hides no data, in as many columns as `width` inches hold."""
    if not entries:
        return
    labels, columns = _legend_layout(entries, width)
    place: dict[str, Any] = {"loc": "outside upper center"}
    if isinstance(target, Axes):
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1.0), "borderaxespad": 0.2}
    legend = target.legend(
        [handle for handle, _ in entries],
        ["."] * len(entries),
        ncols=columns,
        frameon=False,
        columnspacing=1.0,
        handlelength=3.4,  # long enough to show the dashes beside the marker
        handletextpad=0.4,
        labelspacing=0.25,
        **place,
    )
    # Set afterwards, since a label that starts with an underscore would be dropped.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(plain(label))
