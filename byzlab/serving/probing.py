"""The server's probe: it asks clients, caps their answers and counts what asking costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from byzlab.config.settings import ServerSettings
from byzlab.core.layout import ModelState
from byzlab.core.pool import ClientPool
from byzlab.serving.costs import SCALAR_BYTES, CostMeter


def capped(reports: np.ndarray, cap: float | None) -> np.ndarray:
    """Reports no larger than the cap, with NaN for those that are not finite."""
    return np.where(np.isfinite(reports), np.minimum(reports, cap or np.inf), np.nan)


@dataclass(frozen=True)
class RoundProbe:
    pool: ClientPool
    round: int
    state: ModelState
    settings: ServerSettings
    batch_size: int
    forward_flops: int
    reported_losses: Mapping[int, float]
    meter: CostMeter

    def sizes(self, ids: Sequence[int]) -> np.ndarray:
        self.meter.charge(ids, written=SCALAR_BYTES)
        return capped(self.pool.report_sizes(self.round, ids), self.settings.size_cap)

    def losses(self, ids: Sequence[int], one_batch: bool = False) -> np.ndarray:
        batch_size = self.batch_size if one_batch else None
        losses, samples = self.pool.report_losses(self.round, ids, self.state, batch_size)
        self.meter.charge(ids, self.state.nbytes, SCALAR_BYTES, samples * self.forward_flops)
        return capped(losses, self.settings.loss_cap)

    def last_losses(self, ids: Sequence[int]) -> dict[int, float]:
        return {c: self.reported_losses[c] for c in ids if c in self.reported_losses}
