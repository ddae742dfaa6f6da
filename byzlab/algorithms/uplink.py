"""From a round's messages to the rows that the server makes of them.

A row is a base that both sides know, such as the client's last row, plus its compressed message.
Attacks see and write rows, as the rule will get them, and are then held to the format.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from byzlab.algorithms.base import Algorithm
from byzlab.algorithms.cohort import State, keep, recalled
from byzlab.compression.base import Draws
from byzlab.compression.channel import Channel
from byzlab.core.randomness import Keys
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates

ESTIMATE, _ERROR = "estimate", "compression error"


class Uplink:
    """For one round's clients, whose `states` hold their estimates and their errors."""

    def __init__(
        self,
        algorithm: Algorithm,
        channel: Channel | None,
        tasks: Sequence[Task],
        states: Sequence[State],
        keys: Keys,
    ) -> None:
        first, self._states, self._keeps = tasks[0], states, algorithm.keeps_estimates
        self._channel = None if algorithm.sends_dense(first.round) else channel
        self._draws = Draws(keys, np.array([task.client for task in tasks]), first.round)
        self._bases: Tensor | None = None
        if algorithm.keeps_estimates:
            self._bases = recalled(states, ESTIMATE, torch.zeros_like(first.start.weights))
        elif algorithm.adds_to is not None:
            self._bases = first.start.payload[algorithm.adds_to].expand(len(tasks), -1)
        self._proper: tuple[np.ndarray, Tensor] | None = None  # rows that `encode` has made

    def encode(self, deltas: Tensor, rows: np.ndarray, suspects: np.ndarray) -> None:
        """In place, for the messages in these rows. An attack may go on to change `suspects`."""
        if not len(rows) or (self._channel is None and self._bases is None):
            return
        index = self._index(rows, deltas)
        messages = deltas[index]
        if (channel := self._channel) is not None:
            states = [self._states[row] for row in rows]
            if channel.has_feedback:
                messages = messages + recalled(states, _ERROR, torch.zeros_like(messages[0]))
            wanted, messages = messages, channel.sent(messages, self._draws_of(rows))
            if channel.has_feedback:
                keep(states, _ERROR, wanted - messages)
        deltas[index] = messages if self._bases is None else self._bases[index] + messages
        if channel is not None and len(suspects):
            proper = deltas[self._index(suspects, deltas)]
            proper[self._index(np.flatnonzero(~np.isin(suspects, rows)), deltas)] = torch.nan
            self._proper = suspects, proper

    def confined(self, updates: Updates, suspects: np.ndarray) -> Updates:
        """With each of these rows, unless `encode` made it, as near as the format can carry."""
        if self._channel is None or not len(suspects):
            return updates
        index = self._index(suspects, updates.deltas)
        wanted, bases = updates.deltas[index], 0 if self._bases is None else self._bases[index]
        rows = self._channel.nearest(wanted - bases, self._draws_of(suspects)) + bases
        if self._proper is not None:
            rows = torch.where((wanted == self._proper[1]).all(dim=1, keepdim=True), wanted, rows)
        return replace(updates, deltas=updates.deltas.index_copy(0, index, rows))

    def close(self, sent: Updates) -> None:
        if self._keeps:
            keep(self._states, ESTIMATE, sent.deltas)

    def _draws_of(self, rows: np.ndarray) -> Draws:
        return replace(self._draws, clients=np.asarray(self._draws.clients)[rows].tolist())

    def _index(self, rows: np.ndarray, like: Tensor) -> Tensor:
        return torch.from_numpy(rows).to(like.device, non_blocking=True)
