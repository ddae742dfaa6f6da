"""What the server asks of a client, and what the client then really does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from byzlab.config.ranges import NonNegative, PositiveCount, PositiveShare
from byzlab.core.layout import ModelState

Batch = tuple[Tensor, Tensor]  # inputs and labels
Poison = Callable[[Tensor, Tensor, np.random.Generator], Batch]


class Work(NamedTuple):
    batch_size: int
    batches: int  # in each epoch
    epochs: int
    samples: int  # in all, repeats included

    @property
    def steps(self) -> int:
        return self.batches * self.epochs


@dataclass(frozen=True)
class Instruction:
    lr: NonNegative
    batch_size: PositiveCount
    epochs: PositiveCount = 1
    steps: PositiveCount | None = None  # replaces epochs
    minibatch: PositiveShare | None = None  # one step on this share of the data; replaces all three

    def work(self, size: int, drop_last: bool = False, smallest_batch: int = 1) -> Work:
        """What it asks of a client with so many samples."""
        if self.minibatch is not None:
            batch = max(1, int(self.minibatch * size))
            return Work(batch, 1, 1, batch)
        batch = max(1, min(self.batch_size, size))
        if self.steps is not None:
            return Work(batch, self.steps, 1, self.steps * batch)
        whole, rest = divmod(size, batch)
        last = 0 if drop_last or rest < smallest_batch else rest
        return Work(batch, whole + bool(last), self.epochs, self.epochs * (whole * batch + last))


@dataclass(frozen=True)
class Task:
    """One client's local training, as it is sent. An attack may alter it before it is run."""

    client: int
    round: int
    start: ModelState
    instruction: Instruction
    poison: Poison | None = None
    batch_share: float = 1.0  # the share of each epoch's batches that it trains on
    gradient_mask: Tensor | None = None  # [d], multiplied into every gradient
    extra_loss: Callable[[Tensor, Batch], Tensor] | None = None  # a scalar, of a step's weights
    projection: Callable[[Tensor], Tensor] | None = None  # the weights to keep after each step
    correction: Callable[[Tensor, Tensor, Batch], Tensor] | None = None  # the local algorithm's
    correction_draws: bool = True  # It may use the global generators, so clients must take turns.
    samples: np.ndarray | None = None  # the numbers of those to train on, in order; None: drawn
    frozen: Literal["shared", "private"] | None = None  # the layers that this task leaves alone
