"""A (1+1) evolution strategy over the attackers' mixtures."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..base import Forgery
from .mixtures import Gene, Mixtures

_PUSHES = [Gene.PUSH, Gene.PUSH_IN_BOX, Gene.PUSH_IN_SPAN, Gene.BEST_ALLY]
_COVER = [Gene.DESCENT, Gene.OWN_ALLY, Gene.NOISE]
_RARE = [Gene.PREVIOUS, Gene.LIKENESS, Gene.SIZE]
_FRESH_SHARE = 0.15
_ODDS = np.array([0.55, 0.15, 0.3])  # of a step in the mixture, a tensor or the honest updates
_EXPLORED, _LEARNING = 0.25, 0.1
_RETREAT = 0.7
_TURNS = 0.0, -0.2, -0.4, -0.7
_LEAST_DRAWS = 3


class Effort(NamedTuple):
    """What one round's search may spend."""

    candidates: int
    draws: int = 1  # of a randomised rule, which each candidate may meet
    least_gain: float = 1e-6  # Without one, genes would drift to where no step helps.
    patience: float = np.inf  # It stops after so many candidates in a row that gain less.


class Evolution:
    """Maximises the mean of a mixture's `scores` over `[attackers, genes]` arrays.

    There is a score for each of the same few random draws, and a candidate that falls behind the
    best is spared the rest. `credit` records which kinds of step have paid, and the caller keeps
    it between rounds.
    """

    def __init__(
        self,
        scores: Callable[[Forgery], Iterable[float]],
        count: int,
        space: Mixtures,
        credit: np.ndarray,
        rng: np.random.Generator,
        effort: Effort,
    ) -> None:
        self._scores, self._count, self._space = scores, count, space
        self._credit, self._rng, self._effort = credit, rng, effort
        self._best, self._spent, self._found_at = np.zeros((count, space.turn.stop)), 0, 0
        self._best[:, Gene.MEAN] = 1
        self._totals: list[float] = []  # the best's, after each draw

    def run(self, start: np.ndarray | None) -> np.ndarray:
        if start is not None:
            start = np.resize(start, self._best.shape)  # The number of attackers may have changed.
            self._try(start)
            # It lay just short of rejection, and the rule's threshold has moved since.
            retreat = start.copy()
            retreat[:, [*_PUSHES, Gene.PREVIOUS]] *= _RETREAT
            for genes in (retreat, *self._turned(start)):
                self._try(genes)
        fresh = self._effort.candidates * (0.4 if start is None else _FRESH_SHARE)
        for _ in range(max(1, int(fresh))):
            self._try(self._fresh())
        kinds = self._mixture_step, self._tensor_step, self._honest_step
        self._found_at = self._spent
        while self._goes_on:
            odds = _ODDS * (_EXPLORED + self._credit / (self._credit.max() or 1))
            kind, before = self._rng.choice(len(kinds), p=odds / odds.sum()), self._highest
            self._follow(kinds[kind]())
            gain = np.nan_to_num(self._highest - before, posinf=1).clip(0, 1)
            self._credit[kind] += _LEARNING * (gain - self._credit[kind])
        return self._best

    @property
    def _highest(self) -> float:
        return self._totals[-1] / len(self._totals) if self._totals else -np.inf

    @property
    def _goes_on(self) -> bool:
        return self._spent < min(self._effort.candidates, self._found_at + self._effort.patience)

    def _follow(self, step: np.ndarray) -> None:
        """Either way, and farther for as long as that helps."""
        if not self._try(self._best + step):
            step = -step
            if not (self._goes_on and self._try(self._best + step)):
                return
        while self._goes_on and self._try(self._best + step):
            step = 2 * step

    def _try(self, genes: np.ndarray) -> bool:
        self._spent += 1
        totals: list[float] = []
        for at, total in enumerate(accumulate(self._scores(self._space(genes)))):
            totals.append(total)
            if _LEAST_DRAWS <= len(totals) <= len(self._totals) and total <= self._totals[at]:
                return False
        if is_better := totals[-1] / len(totals) > self._highest + self._effort.least_gain:
            self._best, self._totals, self._found_at = genes, totals, self._spent
        return is_better

    def _turned(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        """A rule may single out what resembles its last step, which the last push is part of."""
        for turn in _TURNS:
            turned = genes.copy()
            turned[:, self._space.turn] = turn
            if not np.array_equal(turned, genes):
                yield turned

    def _fresh(self) -> np.ndarray:
        rng, genes = self._rng, np.zeros_like(self._best)
        genes[:, Gene.MEAN] = rng.choice([0, 1, 2], p=[0.3, 0.55, 0.15])
        amounts = 2 ** rng.uniform(-1.3, 1.7) * self._pattern(uneven=0.15)
        genes[:, rng.choice(_PUSHES, p=[0.4, 0.3, 0.15, 0.15])] = amounts
        if rng.random() < 0.5:
            genes[:, rng.choice(_COVER)] = rng.uniform(0.3, 1.2)
        if rng.random() < 0.3:
            genes[:, rng.choice(_RARE, p=[0.2, 0.6, 0.2])] = rng.choice([1, 2])
        if self._count > 1 and rng.random() < 0.2:  # One attacker draws the rule's attention.
            genes[0] = 0
            genes[0, rng.choice([Gene.MEAN, Gene.PUSH, Gene.DESCENT])] = rng.choice([-3, 3])
            genes[0, Gene.SCALE] = rng.integers(2)
        return genes

    def _mixture_step(self) -> np.ndarray:
        rng, odds = self._rng, np.ones(len(Gene))
        odds[_RARE] = 0.3
        changed = rng.choice(len(Gene), rng.integers(1, 5), replace=False, p=odds / odds.sum())
        step = np.zeros(self._best.shape[1])
        step[changed] = rng.standard_normal(len(changed)) * 10 ** rng.uniform(-1.1, -0.2)
        return np.outer(self._pattern(uneven=0.35), step)

    def _tensor_step(self) -> np.ndarray:
        rng, step = self._rng, np.zeros_like(self._best)
        step[:, rng.choice(np.r_[self._space.by_tensor])] = 10 ** rng.uniform(-1.7, -0.7)
        return step

    def _honest_step(self) -> np.ndarray:
        rng, step = self._rng, np.zeros_like(self._best)
        part = step[:, self._space.by_honest]
        shape = part.shape if rng.random() < 0.5 else part.shape[1:]
        part += rng.standard_normal(shape) * 10 ** rng.uniform(-1.6, -0.8)
        return step

    def _pattern(self, uneven: float) -> np.ndarray:
        """How attackers share a change: equally, one alone, or as a chain of growing steps."""
        if self._rng.random() >= uneven:
            return np.ones(self._count)
        if self._rng.random() < 0.6:
            return 2 * np.eye(self._count)[self._rng.integers(self._count)]
        return 2 * np.arange(1, self._count + 1) / self._count
