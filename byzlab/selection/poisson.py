"""The sampling that differential privacy's accountants assume."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from byzlab.algorithms.budget import Budget
from byzlab.protocol.probe import Probe
from byzlab.selection.base import Selector


class Poisson(Selector):
    """Each client joins independently, so a cohort may exceed `count`, or be empty."""

    def __init__(self, rate: float, budget: Budget) -> None:
        self.rate, self._budget = rate, budget

    def select(
        self, available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator
    ) -> Sequence[int]:
        return list(compress(available, self._budget.fresh(rng).random(len(available)) < self.rate))
