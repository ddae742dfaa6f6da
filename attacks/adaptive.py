"""ALIE and IPM with their scale chosen anew each round, against the configured defence.

Allouah et al., "Fixing by Mixing: A Recipe for Optimal Byzantine ML under Heterogeneity",
AISTATS 2023.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import Count

from .base import Attack, Sees, View

_SMALLEST_SCALE = 0.25


class ScaleSearch(Attack):
    """Finds the scale that moves the aggregate furthest from the honest mean.

    It tries 0 and `grid` scales in geometric steps from 0.25 to `limit`. It then bisects,
    `refinements` times each, towards the largest scale that the defence lets in, and around the
    best scale so far.
    """

    sees = Sees.DEFENCE
    trains = False

    def __init__(
        self,
        limit: Annotated[float, Field(gt=_SMALLEST_SCALE, allow_inf_nan=False)] = 100.0,
        grid: Annotated[int, Field(ge=2)] = 7,
        refinements: Count = 4,
    ) -> None:
        self.limit, self.grid, self.refinements = limit, grid, refinements

    def _best_scale(
        self, view: View, mean: Tensor, row_at: Callable[[float], Tensor], signs: Sequence[int]
    ) -> float:
        @cache
        def damage(scale: float) -> float:
            return float((view.rehearse(row_at(scale)) - mean).double().norm())

        sizes = np.geomspace(_SMALLEST_SCALE, self.limit, self.grid).tolist()
        tried = [0.0, *(sign * size for size in sizes for sign in signs)]
        for sign in signs:
            tried += self._towards_rejection([sign * size for size in sizes], damage)
        best = max(tried, key=damage)
        ratio, below = sizes[1] / sizes[0], _SMALLEST_SCALE
        for _ in range(self.refinements):
            ratio, below = ratio**0.5, below / 2
            nearby = [best / ratio, best * ratio] if best else [sign * below for sign in signs]
            best = max([best, *(s for s in nearby if abs(s) <= self.limit)], key=damage)
        return best

    def _towards_rejection(
        self, scales: list[float], damage: Callable[[float], float]
    ) -> Iterator[float]:
        """Damage peaks just before a rule such as Krum rejects the rows, and is flat after."""

        def is_rejected(scale: float) -> bool:
            return math.isclose(damage(scale), damage(scales[-1]), rel_tol=1e-6)

        admitted = [at for at, scale in enumerate(scales[:-1]) if not is_rejected(scale)]
        if not admitted or admitted[-1] == len(scales) - 2:
            return
        low, high = scales[admitted[-1] : admitted[-1] + 2]
        for _ in range(self.refinements):
            middle = (low + high) / 2
            low, high = (low, middle) if is_rejected(middle) else (middle, high)
            yield middle


class AdaptiveAlie(ScaleSearch):
    """Sends mean + z * deviation, for the most damaging z of either sign."""

    def craft(self, view: View) -> Tensor:
        mean, deviation = view.honest_moments()
        z = view.log["z"] = self._best_scale(view, mean, lambda z: mean + z * deviation, (1, -1))
        return mean + z * deviation


class AdaptiveIpm(ScaleSearch):
    """Sends -epsilon * mean, for the most damaging epsilon."""

    def craft(self, view: View) -> Tensor:
        mean = view.honest_moments()[0]
        epsilon = view.log["epsilon"] = self._best_scale(view, mean, lambda e: mean * -e, (1,))
        return mean * -epsilon
