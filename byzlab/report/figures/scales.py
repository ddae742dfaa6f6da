"""Logarithmic axes, on which no point is lost."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from byzlab.errors import unknown

AXES = ("x", "y")


def log_axes(log: str | Sequence[str]) -> list[str]:
    """`x`, `y`, `xy` or a list."""
    for axis in set(log) - {*AXES}:
        raise unknown("axis", axis, AXES)
    return list(log)


def log_scale(series: Iterable[np.ndarray]) -> tuple[str, dict[str, Any]]:
    """A scale's name and settings. It is linear around 0 if it must show 0 or negative values."""
    values = np.concatenate([each.ravel() for each in series])
    values = values[np.isfinite(values)]
    if len(values) and (values > 0).all():
        return "log", {}
    sizes = np.abs(values[values != 0])
    smallest = sizes.min() if len(sizes) else 1
    return "symlog", {"linthresh": 10 ** np.floor(np.log10(smallest)), "linscale": 0.5}
