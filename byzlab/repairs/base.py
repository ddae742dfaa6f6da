"""A repair's hooks, and what they are shown."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import nn

from byzlab.core.reach import Lent
from byzlab.core.state import Stateful
from byzlab.data.dataset import Augment, Split
from byzlab.engines.compiled.program import Program
from byzlab.engines.function import ModelFunction
from byzlab.errors import InputError


@dataclass(frozen=True)
class RepairContext(Lent):
    """All that a repair may know. It holds no test sample, and none that a client holds."""

    round: int  # the one that has just ended; 0 in `prepare`
    rng: np.random.Generator  # torch's global generator follows the seed too
    model: ModelFunction  # with the global model's buffers; `model.objective` has the loss
    new_model: Callable[[], nn.Module]  # the same architecture, untrained
    augment: Augment | None  # what the clients do to each batch
    is_text: bool
    _root: Split | None
    _program: Program | None

    @property
    def root_data(self) -> Split:
        """The server's `root_size` samples."""
        if self._root is None:
            raise InputError("a repair gets context.root_data if it sets root_size")
        return self._root


class Repair(Stateful):
    """A subclass defines `repair`. What it keeps in `self.state` survives a resume and a fork."""

    root_size = 0  # samples that the server takes for itself, as `context.root_data`

    def prepare(self, model: nn.Module, context: RepairContext) -> None:
        """Called once, before the run. Raise a `ValueError` if the model or data don't suit."""

    def repair(self, model: nn.Module, context: RepairContext) -> nn.Module | None:
        """Change this copy of the global model, or return another of the same architecture.

        The copy is in evaluation mode.
        """
        raise NotImplementedError
