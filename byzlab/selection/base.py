"""The selectors' base class, and shared sampling functions."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from byzlab.core.state import Stateful
from byzlab.protocol.probe import Probe

logger = logging.getLogger(__name__)


class Selector(Stateful, ABC):
    drawn_by_size = False  # if so, the mean defaults to equal weights
    repeats_clients = False  # it may draw a client twice for one round

    def check(self, available: int, count: int) -> None:
        """Raise an `InputError` if the parameters don't suit this population and cohort."""

    @abstractmethod
    def select(
        self, available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator
    ) -> Sequence[int]:
        """Up to `count` ids. One that is listed twice trains once and weighs double."""


def draw_by_size(
    available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator, replace: bool
) -> list[int]:
    """Draw in proportion to reported size. A client without a positive size is never drawn."""
    sizes = probe.sizes(available)
    eligible = sizes > 0
    if not eligible.any():
        return []
    ids, log_sizes = np.asarray(available)[eligible], np.log(sizes[eligible])
    if replace:
        shares = np.exp(log_sizes - log_sizes.max())
        return rng.choice(ids, count, p=shares / shares.sum()).tolist()
    return draw_by_softmax(ids, log_sizes, count, rng)


def draw_by_softmax(
    ids: np.ndarray, logits: np.ndarray, count: int, rng: np.random.Generator
) -> list[int]:
    """Draw without replacement by the Gumbel top-k trick, which can't overflow."""
    return ids[np.argsort(-logits - rng.gumbel(size=len(ids)))[:count]].tolist()


def warn_if_all_take_part(available: int, count: int) -> None:
    if count == available:
        logger.warning("the selection has no choice among %d clients: set per_round", available)
