"""A stand-in for the model and the root data, so that a rule can be tried on a bare matrix."""

import logging
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from byzlab.data.dataset import Split

logger = logging.getLogger(__name__)

_MOST_FEATURES = 64
_FLIPPED_EVERY = 10


class ToyModel(nn.Module):
    """Logistic regression in which any number of weights is summed into 64 or fewer."""

    def __init__(self, like: Tensor, was_asked_for: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros_like(like))
        self.features, self._was_asked_for = min(len(like), _MOST_FEATURES), was_asked_for

    def forward(self, inputs: Tensor) -> Tensor:
        if not self._was_asked_for:
            _warn_once()
        padded = functional.pad(self.weight, (0, -len(self.weight) % self.features))
        return functional.pad((inputs @ padded.view(-1, self.features).sum(dim=0))[:, None], (1, 0))

    def samples(self, count: int) -> Split:
        """Some labels are wrong, so that no huge weights have a small loss."""
        truth = toy_direction(self.features)
        inputs = np.random.default_rng(2).normal(size=(count, self.features))
        labels = (inputs @ truth > 0) ^ (np.arange(count) % _FLIPPED_EVERY == 0)
        return Split(self.weight.new_tensor(inputs), self.weight.new_tensor(labels).long())


def toy_direction(d: int) -> np.ndarray:
    """Where the toy's loss falls, for 64 weights or fewer."""
    return np.random.default_rng(1).normal(size=d)


@cache
def _warn_once() -> None:
    logger.warning("the rule runs a toy model on made-up samples: pass model= and root_data=")
