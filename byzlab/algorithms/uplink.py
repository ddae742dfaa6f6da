"""From a round's messages to the rows that the server makes of them.

A row is a base that both sides know, such as the client's last row, plus its compressed message.
Attacks see and write rows, as the rule will get them, and are then held to the format.
"""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from byzlab.algorithms.base import Algorithm
from byzlab.algorithms.cohort import State, keep, recalled
from byzlab.compression.base import Draws
from byzlab.compression.channel import Channel
from byzlab.core.randomness import Keys
from byzlab.core.tasks import Task

# An attacker goes on with the estimate that it would have had, beside the one that it has forged.
_ESTIMATE, _FORGED = "estimate", "forged estimate"
_ERROR, _HAS_REPLIED = "compression error", "has replied"


class Uplink:
    """For one round's clients. `suspects` are those whose rows an attack may change."""

    def __init__(
        self,
        algorithm: Algorithm,
        channel: Channel | None,
        tasks: Sequence[Task],
        states: Sequence[State],
        suspects: Collection[int],
        keys: Keys,
    ) -> None:
        self._channel, self._states, self._keys, self._first = channel, states, keys, tasks[0]
        self._keeps, self._adds_to = algorithm.keeps_estimates, algorithm.adds_to
        self._ids = np.array([task.client for task in tasks])
        self._is_suspect = np.array([task.client in suspects for task in tasks])
        is_dense = [
            algorithm.sends_dense(self._first.round, is_first) for is_first in (False, True)
        ]
        self._is_compressed = np.array(
            [channel is not None and not is_dense[_HAS_REPLIED not in state] for state in states]
        )
        self._confined = np.flatnonzero(self._is_suspect & self._is_compressed)
        for state, is_suspect in zip(states, self._is_suspect, strict=True):
            state[_HAS_REPLIED] = True
            if self._keeps and is_suspect:
                state.setdefault(_FORGED, state.get(_ESTIMATE, self._first.start.weights * 0))
            elif _FORGED in state:  # Its attack has stopped.
                state[_ESTIMATE] = state.pop(_FORGED)

    def encode(self, deltas: Tensor, rows: np.ndarray) -> None:
        """In place, for the honest messages in these rows."""
        if self._channel is not None and len(compressed := rows[self._is_compressed[rows]]):
            index, states = self._index(compressed), self._states_of(compressed)
            wanted = deltas[index]
            if self._channel.has_feedback:
                wanted += recalled(states, _ERROR, torch.zeros_like(deltas[0]))
            deltas[index] = sent = self._channel.sent(wanted, self._draws(compressed))
            if self._channel.has_feedback:
                keep(states, _ERROR, wanted - sent)
        if len(self._confined):
            is_proper = torch.as_tensor(np.isin(self._confined, rows), device=deltas.device)
            self._bases = self._bases_of(self._confined, _FORGED)
            is_proper &= (self._bases == self._bases_of(self._confined, _ESTIMATE)).all(dim=1)
        if len(rows) and (self._keeps or self._adds_to):
            deltas.index_add_(0, self._index(rows), self._bases_of(rows, _ESTIMATE))
        if len(rows) and self._keeps:
            keep(self._states_of(rows), _ESTIMATE, deltas[self._index(rows)])
        if len(self._confined):  # A row that is left as it was made needs no second compression.
            made = deltas[self._index(self._confined)]
            self._proper = torch.where(is_proper[:, None], made, torch.nan)

    def confined(self, deltas: Tensor) -> Tensor:
        """With the suspects' rows as their messages can carry them."""
        if self._channel is None or not len(self._confined):
            return deltas
        index, draws = self._index(self._confined), self._draws(self._confined)
        wanted = deltas[index]
        rows = self._bases + self._channel.forged(wanted - self._bases, draws, self._keeps)
        is_proper = (wanted == self._proper).all(dim=1, keepdim=True)
        return deltas.index_copy(0, index, torch.where(is_proper, wanted, rows))

    def close(self, sent: Tensor) -> None:
        if self._keeps and len(rows := np.flatnonzero(self._is_suspect)):
            keep(self._states_of(rows), _FORGED, sent[self._index(rows)])

    def _bases_of(self, rows: np.ndarray, estimate: str) -> Tensor:
        start = self._first.start
        base = start.payload[self._adds_to] if self._adds_to else torch.zeros_like(start.weights)
        if self._keeps:
            return recalled(self._states_of(rows), estimate, base)
        return base.expand(len(rows), -1)

    def _states_of(self, rows: np.ndarray) -> list[State]:
        return [self._states[row] for row in rows]

    def _draws(self, rows: np.ndarray) -> Draws:
        return Draws(self._keys, self._ids[rows].tolist(), self._first.round)

    def _index(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows).to(self._first.start.weights.device, non_blocking=True)
