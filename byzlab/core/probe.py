"""The questions that selectors and instruction policies may put to clients."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from byzlab.core.tasks import Instruction


class Probe(Protocol):
    """Answers are self-reported, capped by the server, and NaN where they are unusable."""

    def sizes(self, ids: Sequence[int]) -> np.ndarray:
        """Each client's current number of training samples."""

    def losses(self, ids: Sequence[int], one_batch: bool = False) -> np.ndarray:
        """Each client's training loss on the current model."""

    def last_losses(self, ids: Sequence[int]) -> dict[int, float]:
        """The loss that came with the latest update of those that have sent one. It is free."""


class Forecast(NamedTuple):
    """What an instruction will cost one client."""

    samples: int
    batch_size: int
    compute_seconds: float
    transfer_seconds: float

    @property
    def seconds(self) -> float:
        return self.compute_seconds + self.transfer_seconds


@runtime_checkable
class Forecaster(Protocol):
    """A probe that also knows how fast the clients are, as that of byzlab's own server does."""

    def forecast(self, instructions: Mapping[int, Instruction]) -> dict[int, Forecast]: ...
