"""Power-of-Choice.

Cho, Wang and Joshi, "Towards Understanding Biased Client Selection in Federated Learning",
AISTATS 2022.
"""

from collections.abc import Sequence

import numpy as np

from byzlab.config.ranges import PositiveCount
from byzlab.errors import InputError
from byzlab.protocol.probe import Probe
from byzlab.selection.base import Selector, draw_by_size, warn_if_all_take_part


class PowerOfChoice(Selector):
    """Of d candidates drawn by size, those with the highest training loss; d defaults to 2 x count.

    Ties are broken at random, and a loss that is missing or not finite never wins.
    """

    drawn_by_size = True

    def __init__(self, d: PositiveCount | None = None) -> None:
        self.d = d

    def check(self, available: int, count: int) -> None:
        if self.d is not None and not count <= self.d <= available:
            raise InputError(
                f"selection.d = {self.d} must lie between per_round = {count} "
                f"and num_clients = {available}"
            )
        warn_if_all_take_part(available, count)

    def select(
        self, available: Sequence[int], count: int, probe: Probe, rng: np.random.Generator
    ) -> Sequence[int]:
        d = 2 * count if self.d is None else max(self.d, count)
        drawn = draw_by_size(available, d, probe, rng, replace=False)
        candidates = rng.permutation(drawn).tolist()
        losses = self._losses(candidates, probe)
        ranked = np.argsort(-losses, kind="stable")
        return [candidates[at] for at in ranked if not np.isnan(losses[at])][:count]

    def _losses(self, candidates: Sequence[int], probe: Probe) -> np.ndarray:
        return probe.losses(candidates)


class OneBatchPowerOfChoice(PowerOfChoice):
    """Power-of-Choice by the loss on one batch."""

    def _losses(self, candidates: Sequence[int], probe: Probe) -> np.ndarray:
        return probe.losses(candidates, one_batch=True)


class StalePowerOfChoice(PowerOfChoice):
    """Power-of-Choice by each client's last reported loss. New clients come first."""

    def _losses(self, candidates: Sequence[int], probe: Probe) -> np.ndarray:
        known = probe.last_losses(candidates)
        return np.array([known.get(client, np.inf) for client in candidates])
