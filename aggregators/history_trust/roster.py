"""What the rule remembers of the clients that it has seen most recently."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.matrices import column_blocks

from ..kernels.means import scale_rows

# It remembers this many rounds' worth of clients, up to a number that is still quick to score.
_COHORTS, _MOST_SEATS = 4, 400
_VACANT = -1


class Roster:
    """A view of the rule's state, in which each remembered client has a seat: a row of each array.

    `seen` is the round of its latest update, and `norms` that update's length.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state

    @staticmethod
    def empty() -> dict[str, Any]:
        whole, real = np.zeros(0, np.int64), np.zeros(0)
        return {"ids": whole, "seen": whole, "norms": real, "trust": real, "profiles": None}

    @property
    def norms(self) -> np.ndarray:
        return self._state["norms"]

    @property
    def trust(self) -> np.ndarray:
        return self._state["trust"]

    @property
    def profiles(self) -> Tensor:
        return self._state["profiles"]

    def seat(self, ids: np.ndarray, rows: Tensor, number: int) -> np.ndarray:
        """The cohort's seats. When full, a newcomer replaces whoever has been away longest."""
        state = self._state
        known = dict(zip(state["ids"].tolist(), range(len(state["ids"])), strict=True))
        seats = np.array([known.get(client, _VACANT) for client in ids.tolist()])
        is_new = seats == _VACANT
        state["seen"][seats[~is_new]] = number
        if newcomers := int(is_new.sum()):
            room = max(len(ids), min(_COHORTS * len(ids), _MOST_SEATS))
            self._add_seats(min(newcomers, max(0, room - len(known))), rows)
            taken = seats[is_new] = np.argsort(state["seen"], kind="stable")[:newcomers]
            state["ids"][taken], state["seen"][taken] = ids[is_new], number
            self.trust[taken], self.profiles[taken] = 1, 0
        return seats

    def extend_profiles(
        self, seats: np.ndarray, rows: Tensor, scales: np.ndarray, memory: float
    ) -> None:
        for block in column_blocks(rows):
            faded = self.profiles[seats, block].mul_(memory)
            self.profiles[seats, block] = faded.add_(scale_rows(rows[:, block], scales))

    def _add_seats(self, count: int, rows: Tensor) -> None:
        if not count:
            return
        state, before = self._state, self.profiles
        for name in ("ids", "seen", "norms", "trust"):
            state[name] = np.append(state[name], np.full(count, _VACANT))
        dtype = torch.promote_types(rows.dtype, torch.float32)
        state["profiles"] = rows.new_empty(len(state["ids"]), rows.shape[1], dtype=dtype)
        if before is not None:
            self.profiles[: len(before)] = before
