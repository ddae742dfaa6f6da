"""What the server asks of a client, and what the client then really does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from byzlab.config.ranges import NonNegative, PositiveCount, PositiveShare
from byzlab.core.layout import ModelState

Batch = tuple[Tensor, Tensor]  # inputs and labels
Poison = Callable[[Tensor, Tensor, np.random.Generator], Batch]


@dataclass(frozen=True)
class Instruction:
    lr: NonNegative
    batch_size: PositiveCount
    epochs: PositiveCount = 1
    steps: PositiveCount | None = None  # replaces epochs
    minibatch: PositiveShare | None = None  # one step on this share of the data; replaces all three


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
