"""Local algorithms: changes to clients' training, and the extra tensors that they exchange."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from byzlab.algorithms.budget import Budget, Exposure
from byzlab.config.components import Node, build
from byzlab.core.layout import Payload
from byzlab.core.randomness import Keys
from byzlab.core.state import Stateful
from byzlab.core.tasks import Batch, Task
from byzlab.engines.function import ModelFunction
from byzlab.engines.workload import Workload
from byzlab.errors import InputError


@dataclass
class LocalRound:
    """One client's training in one round."""

    task: Task  # its `client`, `round`, `instruction`, and the weights that it `start`s from
    state: dict[str, Any]  # the client's own, kept from round to round and checkpointed
    model: ModelFunction
    keys: Keys
    epoch: Callable[[], Iterable[Batch]] = tuple  # the batches of its first epoch, as trained on
    notes: dict[str, Any] = field(default_factory=dict)  # forgotten when the round ends
    steps: int = 0  # taken so far
    weights: Tensor = field(init=False)  # at the current step, as `batch` is
    batch: Batch = field(init=False)

    @property
    def payload(self) -> Payload:
        """What the server sent with the model. Other clients share it: leave it unchanged."""
        return self.task.start.payload

    @cached_property
    def rng(self) -> np.random.Generator:
        return self.keys.rng("algorithm", self.task.client, self.task.round)


class Algorithm(Stateful):
    """Plain local training. A subclass may override any of the hooks.

    The server has one instance, whose `self.state` is checkpointed, and the clients another.
    Their hooks may run on several threads at once, and keep what they need in `local`.
    """

    averaged = True  # False under a robust rule, where the replies' median reaches `receive`

    def reply_shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        """The tensors that each client sends beside its delta of `size` weights."""
        return {}

    def send(self, weights: Tensor) -> Payload:
        """On the server: what goes out with this round's model."""
        return {}

    def begin(self, weights: Tensor, local: LocalRound) -> Tensor:
        """On a client, before its first step: where training starts, given the weights it was sent.

        Its delta is still measured from those. Other clients share them: leave them unchanged.
        """
        return weights

    def correct(self, gradient: Tensor, local: LocalRound) -> Tensor:
        """On a client, at each step: the gradient that the optimiser gets."""
        return gradient

    def reply(self, delta: Tensor, local: LocalRound) -> Payload:
        """On a client, after its last step: what goes back. It may change `delta` in place."""
        return {}

    def receive(self, payload: Payload, share: float) -> None:
        """On the server: the replies combined, from this share of all the clients that train."""


class PrivateAlgorithm(Algorithm):
    """An algorithm whose noise gives record-level differential privacy."""

    budget: Budget

    def prepare(self, workload: Workload, rounds: int) -> None:
        """Called once, in each process that trains."""

    def exposure(self, task: Task) -> Exposure:
        """The sampling rate and number of noisy steps for a record in this task."""
        raise NotImplementedError


def build_algorithm(node: Node) -> Algorithm:
    if not isinstance(algorithm := build(node, "algorithm"), Algorithm):
        raise InputError(f"{type(algorithm).__name__} must subclass byzlab.algorithms.Algorithm")
    return algorithm


def sent_by(algorithm: Algorithm, weights: Tensor) -> Payload:
    """A copy, which stays as it is while clients are still at work on it."""
    payload = algorithm.send(weights.clone())
    if not (isinstance(payload, dict) and all(isinstance(v, Tensor) for v in payload.values())):
        raise InputError(f"{type(algorithm).__name__}.send must return a dictionary of tensors")
    return {name: values.detach().clone() for name, values in payload.items()}


def payload_sizes(scratch: Algorithm, weights: Tensor) -> tuple[int, int]:
    """How many numbers go to a client beside the model, and how many come back."""
    down = sum(values.numel() for values in sent_by(scratch, weights).values())
    return down, sum(map(math.prod, scratch.reply_shapes(len(weights)).values()))
