"""Showing many rounds in little room. Every nth round alone could miss a periodic attack."""

import math
from collections.abc import Sequence
from typing import TypeVar

MOST_COLUMNS = 300  # of a grid of clients by round

_T = TypeVar("_T")


def spans(items: Sequence[_T], most: int) -> list[Sequence[_T]]:
    """All the items, in at most `most` spans of one length. The last may be shorter."""
    length = max(1, math.ceil(len(items) / most))
    return [items[start : start + length] for start in range(0, len(items), length)]


def outline(values: Sequence[float], most_spans: int) -> list[int]:
    """The places that trace a curve: each span's end, and any peak or trough beyond its ends."""
    kept = {0} if values else set()
    for span in spans(range(len(values)), most_spans):
        ends = values[max(span[0] - 1, 0)], values[span[-1]]
        extremes = min(span, key=values.__getitem__), max(span, key=values.__getitem__)
        kept |= {span[-1], *(at for at in extremes if not min(ends) <= values[at] <= max(ends))}
    return sorted(kept)
