"""Random selection."""

from collections.abc import Sequence

import numpy as np

from byzlab.protocol.probe import Probe
from byzlab.selection.base import Selector, draw_by_size, warn_if_all_take_part


class Uniform(Selector):
    def select(
        self, available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator
    ) -> Sequence[int]:
        return [available[at] for at in rng.choice(len(available), count, replace=False)]


class DataSize(Selector):
    """In proportion to each client's current sample count."""

    drawn_by_size = True

    def __init__(self, replace: bool = False) -> None:
        self.repeats_clients = replace

    def check(self, available: int, count: int) -> None:
        if not self.repeats_clients:
            warn_if_all_take_part(available, count)

    def select(
        self, available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator
    ) -> Sequence[int]:
        return draw_by_size(available, count, probe, rng, self.repeats_clients)
