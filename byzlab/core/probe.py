"""The questions that selectors and instruction policies may put to clients."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Probe(Protocol):
    """Answers are self-reported, capped by the server, and NaN where they are unusable."""

    def sizes(self, ids: Sequence[int]) -> np.ndarray:
        """Each client's current number of training samples."""

    def losses(self, ids: Sequence[int], one_batch: bool = False) -> np.ndarray:
        """Each client's training loss on the current model."""

    def last_losses(self, ids: Sequence[int]) -> dict[int, float]:
        """The loss that came with the latest update of those that have sent one. It is free."""
