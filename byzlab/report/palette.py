"""A method's colour and marker follow from its name, so they are the same in every figure."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple
from zlib import crc32

from byzlab.report.keys import ABSENT, Labels, is_case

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
# Darker and lighter by turns, so that neighbours differ in grey print too.
_VARIANT_COLOURS = (
    *("#000000", "#E6002E", "#56B4E9", "#332288", "#E69F00", "#117733", "#CC79A7", "#882255"),
    *("#00B5B8", "#0072B2", "#D55E00", "#AA33DD", "#009E73", "#8C510A", "#999933", "#7788DD"),
)
_VARIANT_MARKERS = "osD^vPX<>*phd"  # the most unlike first
DASHES = 6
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


def looks(
    keys: Sequence[str], series: Sequence[Labels], heavy: Collection[Labels] = ()
) -> dict[Labels, Look]:
    """No two lines have the same marker and dashes, so they differ without their colours too.

    A rule keeps its colour after a pre-aggregator, and differs by its dashes. Other variants of
    one option, and those in `heavy`, get colours and markers of their own.
    """
    group = next((key for key in keys if key.removesuffix(".name") in _FAVOURED), None)
    if group is None:
        return _made_distinct({labels: _numbered(number) for number, labels in enumerate(series)})
    labelled = {labels: dict(zip(keys, labels, strict=True)) for labels in series}
    counts = Counter(place[group] for place in labelled.values())
    forms = Counter((place[group], place.get("pre")) for place in labelled.values())
    varied = {
        place[group]
        for labels, place in labelled.items()
        if counts[place[group]] > 1
        and (
            labels in heavy
            or counts[place[group]] > 3
            or forms[place[group], place.get("pre")] > 1
            or any(is_case(key) and place[key] != ABSENT for key in keys)
        )
    }
    chosen = {}
    for labels, place in labelled.items():
        if place[group] not in varied:
            chosen[labels] = _of_option(group.removesuffix(".name"), place[group])
            if group != "pre" and (pre := place.get("pre", "none")) != "none":
                chosen[labels] = chosen[labels]._replace(dash=1 if pre == "nnm" else 2)
    colours = _unused_first(_VARIANT_COLOURS, {look.colour for look in chosen.values()})
    markers = _unused_first(_VARIANT_MARKERS, {look.marker for look in chosen.values()})
    for n, labels in enumerate([labels for labels in series if labels not in chosen]):
        chosen[labels] = Look(colours[n % len(colours)], markers[n % len(markers)], n % DASHES)
    return _made_distinct({labels: chosen[labels] for labels in series})


def _unused_first(choices: Sequence[str], used: Collection[str]) -> list[str]:
    return sorted(choices, key=used.__contains__)


def _made_distinct(wanted: dict[Labels, Look]) -> dict[Labels, Look]:
    chosen: dict[Labels, Look] = {}
    for labels, look in wanted.items():
        taken = {(kind, o.dash) for o in chosen.values() for kind in (o.marker, o.colour)}
        pairs = product([look.marker, *_MARKERS], [look.dash, *range(DASHES)])
        free = [(m, dash) for m, dash in pairs if (m, dash) not in taken]
        best = [(m, dash) for m, dash in free if (look.colour, dash) not in taken]
        chosen[labels] = Look(look.colour, *(best or free or [look[1:]])[0])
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
    return Look(colour, marker, number // 3 % DASHES)
