"""Local algorithms: changes to clients' training, and the extra tensors that they exchange."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from byzlab.algorithms.budget import Budget, Exposure
from byzlab.config.components import Node, build
from byzlab.core.layout import ModelState, Payload
from byzlab.core.randomness import Keys
from byzlab.core.state import Stateful
from byzlab.core.tasks import Batch, Task
from byzlab.engines.function import ModelFunction
from byzlab.engines.workload import Workload
from byzlab.errors import InputError

if TYPE_CHECKING:
    from byzlab.algorithms.cohort import Cohort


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

    keeps_estimates = False  # a message is added to its client's last row, and the rule sees all
    adds_to: str | None = None  # or else to this tensor of `send`'s, which costs no traffic
    needs_contraction = False  # an unbiased compressor's result must be scaled down for it

    # Set by the run.
    averaged = True  # False under a robust rule, where the replies' median reaches `receive`
    compression_variance = 0.0  # omega

    @property
    def sends_changes(self) -> bool:
        return self.keeps_estimates or self.adds_to is not None

    def set_up_for(self, workload: Workload) -> None:
        """On both sides, before the run. Raise a `ValueError` if it doesn't suit the run."""

    def vectors_kept(self, samples: int) -> int:
        """How many vectors of the model's size a client with so many samples holds on to."""
        return sum(shape == (1,) for shape in self.reply_shapes(1).values())

    def samples_processed(self, planned: int, held: int, round_number: int, is_first: bool) -> int:
        """For the simulated clock: a client's work, given its instruction's and its size."""
        return planned

    def sends_dense(self, round_number: int, is_first: bool) -> bool:
        """On both sides: whether a message, maybe a client's first, bypasses the compressor."""
        return False

    def train_cohort(self, cohort: "Cohort") -> Tensor:
        """On the clients, all at once: their `[n, d]` messages, before compression."""
        return cohort.train()

    def after_aggregation(self, aggregate: Tensor, weights: Tensor) -> None:
        """On the server: the rule's answer, and the weights that the round started from."""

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


class Personalised(Algorithm):
    """An algorithm after which each client uses a model of its own, and is evaluated on that."""

    floor = True  # Each client also trains a model alone, to compare with.

    def private_names(self, workload: Workload) -> Collection[str]:
        """The parameters and buffers that never leave a client. Other hooks don't see them."""
        return ()

    def personal_model(self, model: ModelState, state: Mapping[str, Any]) -> ModelState:
        """What a client with this state uses in place of the global model's shared layers."""
        return model


class GradientEstimator(Algorithm):
    """An algorithm that sends one step of SGD, along its own estimate of the gradient."""

    def set_up_for(self, workload: Workload) -> None:
        local = workload.local
        if local.steps != 1:
            raise ValueError("it takes one step a round: set local.steps=1")
        for name in ("momentum", "proximal", "clip", "optimizer"):
            if vars(local)[name]:
                raise ValueError(f"it takes differences of plain gradients: leave out local.{name}")
        sizes = map(len, workload.data.shards)  # Fake clients have none.
        self.keys, self.batch_size = workload.keys, local.batch_size
        self.batch_share = min(1.0, local.batch_size / fmean(filter(None, sizes)))

    def is_heads(self, round_number: int, probability: float) -> bool:
        """A coin that the server and all clients share. The first round's is heads."""
        return round_number == 1 or self.keys.integer("coin", round_number) < probability * 2**63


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
    down = sum(v.numel() for n, v in sent_by(scratch, weights).items() if n != scratch.adds_to)
    return down, sum(map(math.prod, scratch.reply_shapes(len(weights)).values()))
