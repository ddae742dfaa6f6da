"""A method's colour and marker follow from its name, so they are the same in every figure."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from byzlab.report.keys import Labels

# Okabe and Ito's without the yellow, three of Tol's, and a grey. Dashes and markers differ too.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#666666"),
)
_FURTHER_COLOURS = (
    *("#E6002E", "#8C510A", "#AA33DD", "#117733", "#00B5B8", "#EE3377"),
    *("#004450", "#66C21E", "#7788DD", "#C49C84", "#5C4B00"),
)
_MARKERS = "os^DvP<h>p*Xd"
_DASHES = 4
# The options that most often share a figure get the colours that are easiest to tell apart.
_FAVOURED = {
    "aggregator": (
        *("mean", "krum", "median", "trimmed_mean", "multi_krum", "geometric_median"),
        *("centered_clipping", "mudhog", "fltrust", "bulyan"),
    ),
    "pre": ("none", "nnm", "bucketing", "clip", "arc"),
    "selection": (
        *("uniform", "power_of_choice", "data_size", "power_of_choice_batch"),
        *("power_of_choice_stale", "afl"),
    ),
    "attack": (
        *("none", "alie", "ipm", "sign_flip", "label_flip", "min_max"),
        *("backdoor", "neurotoxin", "model_replacement", "dba"),
    ),
    "server": ("fedavg", "fedavgm", "fedadam"),
}


class Look(NamedTuple):
    colour: str
    marker: str  # as Matplotlib names it
    dash: int  # 0 is solid


def looks(keys: Sequence[str], series: Sequence[Labels]) -> dict[Labels, Look]:
    """The variants of one option, such as Krum with and without NNM, differ by their dashes."""
    group = next((key for key in keys if key.removesuffix(".name") in _FAVOURED), None)
    names = [] if group is None else [labels[keys.index(group)] for labels in series]
    if group is None or max(Counter(names).values(), default=0) > _DASHES:
        return {labels: _numbered(number) for number, labels in enumerate(series)}
    chosen: dict[Labels, Look] = {}
    for name, labels in zip(names, series, strict=True):
        look = _of_option(group.removesuffix(".name"), name)
        if "pre" in keys and group != "pre" and (pre := labels[keys.index("pre")]) != "none":
            look = look._replace(dash=1 if pre == "nnm" else 2)
        taken = {other.dash for other in chosen.values() if other.colour == look.colour}
        free = [dash for dash in (look.dash, *range(_DASHES)) if dash not in taken]
        chosen[labels] = look._replace(dash=(free or [look.dash])[0])
    return chosen


def _of_option(group: str, name: str) -> Look:
    if name == "oracle":
        return Look("#000000", "", 2)
    if name in _FAVOURED[group]:
        return _numbered(_FAVOURED[group].index(name))._replace(dash=0)
    number = crc32(name.encode())
    return Look(
        _FURTHER_COLOURS[number % len(_FURTHER_COLOURS)], _MARKERS[number % len(_MARKERS)], 0
    )


def _numbered(number: int) -> Look:
    colour, marker = COLOURS[number % len(COLOURS)], _MARKERS[number % len(_MARKERS)]
    return Look(colour, marker, number // 3 % _DASHES)
