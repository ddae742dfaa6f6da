"""A defence under test, and the rows to test it on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.errors import InputError, TooFewRows, unknown
from byzlab.protocol.judgement import Outcome

from ..base import CLAIMS
from ..defence import Defence
from ..support.toy import toy_direction

WIDTH = 40
GRID = 2**-9  # twice float32's spacing at an offset of 1e4, so that midpoints are exact too
_MOST_ATTACKERS = 3


class Subject:
    """Makes fresh copies of one defence, for about n rows."""

    def __init__(self, make: Callable[[], Defence], n: int, rounds: int, device: str) -> None:
        self._make, self.rounds, self.device = make, rounds, torch.device(device)
        self._sample = make()
        stages = [*self._sample.pre, self._sample.rule]
        self.name = "+".join(type(stage).__name__ for stage in stages)
        self.claims = set(CLAIMS)
        for stage in stages:
            for claim in set(stage.claims).difference(CLAIMS):
                raise unknown("claim", claim, CLAIMS)
            self.claims.intersection_update(stage.claims)
        legal = (
            (rows, f)
            for f in range(_MOST_ATTACKERS, -1, -1)
            for rows in range(n, 3 * n)
            if self.accepts(rows, f)
        )
        self.n, self.f = next(legal, (0, 0))
        if not self.n:
            raise InputError(f"the defence accepts no number of rows from {n} to {3 * n - 1}")

    def accepts(self, n: int, f: int) -> bool:
        try:
            self._sample.check(n, f)
        except TooFewRows:
            return False
        return True

    def fewest_rows(self, f: int) -> int:
        return next(n for n in range(f + 1, 3 * self.n) if self.accepts(n, f))

    def fresh(self, f: int | None = None) -> Defence:
        defence = self._make()
        defence.f = self.f if f is None else f
        defence.use_toy_model()
        return defence

    def rows(self, n: int | None = None, d: int = WIDTH) -> list[Tensor]:
        """A matrix for each round. Clients differ in ways that last, as their data would."""
        rng, n = np.random.default_rng(0), n or self.n
        lasting = 0.1 * toy_direction(d) + 0.03 * rng.normal(size=(n, d))
        rounds = lasting + 0.02 * rng.normal(size=(self.rounds, n, d))
        return list(torch.tensor(rounds, dtype=torch.float32, device=self.device))

    def attacked_rows(self) -> list[Tensor]:
        """The same, with f clients plainly apart, so that a rule has something to decide."""
        rounds = self.rows()
        for number, rows in enumerate(rounds):
            for rank, client in enumerate(self.attackers()):
                rows[client] *= (-2.0, 3.0, -4.0)[rank] - number % 2 / 2
        return rounds

    def attackers(self, n: int | None = None) -> list[int]:
        """The first row is among them, since a NaN or a tie makes `argmin` choose it."""
        return np.linspace(0, (n or self.n) - 1, self.f).astype(int).tolist()

    def call(self, defence: Defence, rows: Tensor, offset: float = 0, **given: Any) -> Outcome:
        """One round of the toy model, which starts lower by any `offset` of the rows."""
        step = rows.new_tensor(0.1 * toy_direction(rows.shape[1]))
        weights = (step * defence.rounds_played / GRID).round() * GRID - offset
        defence(rows, root_delta=step, weights=defence.broadcast(weights), **given)
        assert defence.outcome is not None
        return defence.outcome

    def play(self, rounds: Sequence[Tensor], f: int | None = None, **given: Any) -> "Game":
        """A fresh defence's answers to these rounds."""
        defence = self.fresh(f)
        outcomes = [self.call(defence, rows.clone(), **given) for rows in rounds]
        return Game(outcomes, defence.state_dict())


@dataclass(frozen=True)
class Game:
    outcomes: list[Outcome]
    state: dict[str, Any]

    @property
    def deltas(self) -> Tensor:
        return torch.stack([outcome.delta for outcome in self.outcomes])

    @property
    def excluded(self) -> list[list[int]]:
        return [outcome.excluded for outcome in self.outcomes]
