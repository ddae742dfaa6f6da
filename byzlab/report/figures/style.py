"""The look of every figure: a paper's column widths, and colours that everyone can tell apart."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from byzlab.errors import unknown
from byzlab.report.keys import Labels
from byzlab.report.palette import looks

COLUMN, PAGE = 3.3, 6.9  # inches
GREY = "#BBBBBB"
_DASHES = ("-", (0, (4, 1.2)), (0, (1, 1)), (0, (5, 1, 1, 1)))
_PLAIN = {"linewidth": 1.0, "markersize": 3.0}
_EMPHASISED = {"linewidth": 2.0, "markersize": 4.5, "zorder": 3.0}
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
    for labels, look in looks(keys, series).items():
        weight = _PLAIN if not heavy else _EMPHASISED if labels in heavy else _RECEDING
        style = {"color": look.colour, "marker": look.marker, "linestyle": _DASHES[look.dash]}
        styles[labels] = {**style, **weight, "markeredgewidth": 0}
    return styles


def emphasised(series: Sequence[Labels], names: Sequence[str]) -> set[Labels]:
    known = {label for labels in series for label in labels}
    for name in set(names) - known:
        raise unknown("method", name, known)
    return {labels for labels in series if set(labels) & set(names)}


def add_legend(target: Axes | FigureBase, entries: Legend, width: float = COLUMN) -> None:
    """Above the plot, where it hides no data, in as many columns as `width` inches hold."""
    if not entries:
        return
    inches_each = 0.45 + 0.052 * max(len(label) for _, label in entries)
    rows = -(-len(entries) // max(int(width / inches_each), 1))
    place: dict[str, Any] = {"loc": "outside upper center"}
    if isinstance(target, Axes):
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1.0), "borderaxespad": 0.2}
    legend = target.legend(
        [handle for handle, _ in entries],
        ["."] * len(entries),
        ncols=-(-len(entries) // rows),
        frameon=False,
        columnspacing=1.0,
        handletextpad=0.4,
        labelspacing=0.25,
        **place,
    )
    # Set afterwards, since a label that starts with an underscore would be dropped.
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(plain(label))
