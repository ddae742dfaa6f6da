"""The two kinds of stage that a defence is made of."""

from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np
from torch import Tensor

from byzlab.core.judgement import Aggregate, Context
from byzlab.core.state import Stateful
from byzlab.core.updates import Updates
from byzlab.errors import TooFewRows


class Stage(Stateful):
    """A stage gets finite rows, in order of client id, and must leave them unchanged."""

    histories: Collection[str] = ()  # what it reads from the ledger: "short", "long"

    def check(self, n: int, f: int) -> None:
        """Call `self.require` with the stage's condition on n rows and f attackers."""

    def require(self, holds: bool, inequality: str, n: int, f: int) -> None:
        if not holds:
            raise TooFewRows(f"{type(self).__name__} needs {inequality}, but n = {n} and f = {f}")


class Aggregator(Stage, ABC):
    follows_clients = False  # it remembers or judges clients, so their rows can't be merged
    averages_buffers = False  # combine BatchNorm statistics with its weights, not by median
    root_size = 0  # samples that the server takes for itself, to compute `context.root_delta`

    @abstractmethod
    def aggregate(self, updates: Updates, context: Context) -> Tensor | Aggregate:
        """The `[d]` step for the global model, alone or with weights and verdicts."""


class PreAggregator(Stage, ABC):
    merges_rows = False

    def restate(self, n: int, f: int) -> tuple[int, int]:
        """The n and f that the next stage sees."""
        return n, f

    @abstractmethod
    def transform(self, updates: Updates, context: Context) -> tuple[Updates, np.ndarray | None]:
        """New rows, and the `[new, old]` share of each old row in them (None if one to one)."""
