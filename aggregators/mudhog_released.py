"""MUD-HoG as its authors' published code behaves, which is not as their paper describes it.

Gupta, Luo, Ngo and Das, ESORICS 2022; LabSAINT/MUD-HoG_Federated_Learning on GitHub.
"""

from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Count, Positive, PositiveCount
from byzlab.core.matrices import empty_matrix
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context, Verdict

from .base import Aggregator
from .kernels.clusters import dbscan, largest_cluster, two_means
from .kernels.distances import squared_distances
from .kernels.means import weighted_mean
from .mean import mean_weights
from .mudhog import ATTACKS, FEWEST_JUDGED, far_noise, least_aligned, opposed


class _Record(TypedDict):
    streak: int  # consecutive rounds suspected of any attack
    kinds: set[str]  # the attacks confirmed
    banned: bool
    doubt: int  # up in a round suspected of unreliability, down in any other
    unreliable: bool


class MudHogReleased(Aggregator):
    """MUD-HoG's four tests, with a short history that freezes once its window is full.

    Sign flips and noise are confirmed after `confirm` consecutive rounds, targeted attacks after
    twice as many, and two clean rounds clear them. Noise and targeted suspects are left out at
    once. Unreliable clients are named but keep their weight, and the mean is unweighted. It
    doesn't use f.
    """

    claims = ("size_free", "unanimous")
    histories = ("long",)
    follows_clients = True

    def __init__(
        self,
        warmup: Count = 3,
        eps: Positive = 0.5,
        min_samples: PositiveCount = 5,
        confirm: PositiveCount = 2,
    ) -> None:
        self.warmup, self.eps, self.min_samples, self.confirm = warmup, eps, min_samples, confirm
        self.state.update(frozen={}, records={})  # both by id

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        ids = updates.ids.tolist()
        for client, delta in zip(ids, updates.deltas, strict=True):
            if (count := context.history.count(client)) <= context.history.window:
                before = self.state["frozen"].get(client, 0)
                self.state["frozen"][client] = (
                    before * (1 - 1 / count) + delta / count
                ).nan_to_num_()
        judged = np.array([context.history.count(client) > self.warmup for client in ids])
        left_out = np.array([self._record(client)["banned"] for client in ids])
        if judged.sum() >= FEWEST_JUDGED:
            left_out[judged] = self._judge(updates.ids[judged].tolist(), context)
        weights = mean_weights(updates, context, "uniform") * ~left_out
        verdicts = [_verdict(self._record(client)) for client in ids]
        return Aggregate(weighted_mean(updates.deltas, weights), weights, verdicts)

    def _record(self, client: int) -> _Record:
        clean = _Record(streak=0, kinds=set(), banned=False, doubt=0, unreliable=False)
        record: _Record = self.state["records"].setdefault(client, clean)
        return record

    def _judge(self, ids: list[int], context: Context) -> np.ndarray:
        """Update these clients' records, and say which to leave out of this round."""
        records = [self._record(client) for client in ids]
        frozen = [self.state["frozen"][client] for client in ids]
        short = torch.stack(frozen, out=empty_matrix(len(ids), frozen[0]))
        noisy, targeted, unreliable = np.zeros((3, len(ids)), bool)

        flipped = opposed(short, np.flatnonzero([not record["banned"] for record in records]))
        upright = ~flipped & [Verdict.SIGN_FLIP not in record["kinds"] for record in records]
        if upright.any():
            noisy[upright] = self._noisy(short, np.flatnonzero(upright))
        quiet = upright & ~noisy & [Verdict.NOISE not in record["kinds"] for record in records]
        labels = two_means(squared_distances(context.history.long(ids))[np.ix_(quiet, quiet)])
        targeted[quiet] = labels == (0 if 2 * labels.sum() > len(labels) else 1)
        for record, *caught in zip(records, flipped, noisy, targeted, strict=True):
            self._note_attacks(record, {k for k, hit in zip(ATTACKS, caught, strict=True) if hit})

        banned = np.array([record["banned"] for record in records])
        if (free := upright & ~banned).any():
            unreliable[free] = least_aligned(short, np.flatnonzero(free))
        for record, is_suspect in zip(records, unreliable, strict=True):
            self._note_reliability(record, is_suspect)
        return banned | noisy | targeted

    def _noisy(self, short: Tensor, rows: np.ndarray) -> np.ndarray:
        labels = dbscan(squared_distances(short)[np.ix_(rows, rows)], self.eps, self.min_samples)
        # DBSCAN's noise counts as a cluster here, so when it is the largest nobody is caught.
        return far_noise(short, rows, labels, largest_cluster(labels + 1))

    def _note_attacks(self, record: _Record, suspicions: set[Verdict]) -> None:
        if suspicions:
            record["streak"] += 1
            for kind in suspicions:
                if record["streak"] >= self.confirm * (2 if kind is Verdict.TARGETED else 1):
                    record["kinds"].add(str(kind))
                    record["banned"] = True
        elif record["streak"] == 0:
            record["kinds"], record["banned"] = set(), False
        else:
            record["streak"] = 0
            if Verdict.NOISE in record["kinds"]:  # Noise that comes and goes is unreliability.
                record["doubt"] += 1
                if record["doubt"] >= self.confirm:
                    record["kinds"].remove(Verdict.NOISE)
                    record["banned"], record["unreliable"] = False, True

    def _note_reliability(self, record: _Record, is_suspect: bool) -> None:
        if is_suspect:
            record["doubt"] += 1
            record["unreliable"] |= record["doubt"] > self.confirm
        elif record["doubt"] == 0:
            record["unreliable"] = False
        else:
            record["doubt"] -= 1


def _verdict(record: _Record) -> Verdict:
    if record["banned"]:
        return next(kind for kind in ATTACKS if kind in record["kinds"])
    return Verdict.UNRELIABLE if record["unreliable"] else Verdict.BENIGN
