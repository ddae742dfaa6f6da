"""The questions that selectors and instruction policies may put to clients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from byzlab.core.layout import ModelState
from byzlab.core.tasks import Instruction
from byzlab.protocol.costs import SCALAR_BYTES, CostMeter
from byzlab.protocol.messages import AskLosses, AskSizes, ClientInfo
from byzlab.protocol.plan import Plan
from byzlab.protocol.pool import Pool, column, counts, distinct

_PASSES_PER_SAMPLE = 3  # a backward pass counts as two forward ones


def capped(reports: np.ndarray, cap: float | None) -> np.ndarray:
    """Reports no larger than the cap, with NaN for those that are not finite."""
    return np.where(np.isfinite(reports), np.minimum(reports, cap or np.inf), np.nan)


class Forecast(NamedTuple):
    """What an instruction will cost one client."""

    samples: int
    batch_size: int
    compute_seconds: float
    transfer_seconds: float

    @property
    def seconds(self) -> float:
        return self.compute_seconds + self.transfer_seconds


@dataclass(frozen=True)
class Probe:
    """Answers are self-reported, capped, charged for, and NaN where they are unusable."""

    pool: Pool
    round: int
    state: ModelState
    plan: Plan
    reported_losses: Mapping[int, float]
    meter: CostMeter
    infos: dict[int, ClientInfo]  # the latest that each client gave

    def sizes(self, ids: Sequence[int]) -> np.ndarray:
        """Each client's current number of training samples."""
        reports = self.pool.send(AskSizes(clients=distinct(ids), round=self.round))
        self.meter.charge(ids, written=SCALAR_BYTES)
        return capped(column(reports, "sizes", ids), self.plan.settings.size_cap)

    def losses(self, ids: Sequence[int], one_batch: bool = False) -> np.ndarray:
        """Each client's training loss on the current model."""
        plan = self.plan
        batch_size = plan.default_instruction.batch_size if one_batch else None
        model = replace(self.state, payload={})
        reports = self.pool.send(
            AskLosses(clients=distinct(ids), round=self.round, model=model, batch_size=batch_size)
        )
        losses, samples = column(reports, "losses", ids), counts(column(reports, "samples", ids))
        self.meter.charge(ids, plan.model_bytes, SCALAR_BYTES, samples * plan.forward_flops)
        return capped(losses, plan.settings.loss_cap)

    def last_losses(self, ids: Sequence[int]) -> dict[int, float]:
        """The loss that came with the latest update of those that have sent one. It is free."""
        return {c: self.reported_losses[c] for c in ids if c in self.reported_losses}

    def forecast(self, instructions: Mapping[int, Instruction]) -> dict[int, Forecast]:
        """3 x samples x seconds per sample to compute, and the bytes both ways / bandwidth."""
        if unmet := [client for client in instructions if client not in self.infos]:
            self.infos.update((info.id, info) for info in self.pool.describe(unmet))
        forecasts, plan = {}, self.plan
        read = plan.model_bytes + plan.payload_bytes[0]
        traffic = [read + plan.reply_bytes(self.round, is_first) for is_first in (False, True)]
        for client, instruction in instructions.items():
            info, is_first = self.infos[client], client not in self.reported_losses
            batch, _, _, samples = instruction.work(info.num_train_samples, plan.drop_last)
            work = plan.algorithm.samples_processed(
                samples, info.num_train_samples, self.round, is_first
            )
            compute = _PASSES_PER_SAMPLE * work * info.seconds_per_sample
            forecasts[client] = Forecast(
                samples, batch, compute, traffic[is_first] / info.bandwidth
            )
        return forecasts
