"""MUD-HoG.

Gupta, Luo, Ngo and Das, "Long-Short History of Gradients Is All You Need: Detecting Malicious
and Unreliable Clients in Federated Learning", ESORICS 2022.
"""

import numpy as np
from torch import Tensor

from byzlab.config.ranges import Count, Positive, PositiveCount, Share
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context, Verdict

from .base import Aggregator
from .kernels.clusters import dbscan, largest_cluster, two_means, widest_gap
from .kernels.distances import cosines, row_norms, squared_distances
from .kernels.means import weighted_mean
from .kernels.order import coordinate_median
from .mean import mean_weights

ATTACKS = (Verdict.SIGN_FLIP, Verdict.NOISE, Verdict.TARGETED)
FEWEST_JUDGED = 3  # Of two clients, neither is the odd one out.


class MudHog(Aggregator):
    """Four tests on the short and long histories, each on the clients that the earlier ones left.

    A client suspected of an attack in `confirm` consecutive rounds is excluded for as long as that
    lasts. The kind of attack may change, or alternating between two would never be confirmed. One
    under any suspicion for that long is unreliable, and down-weighted. The mean is weighted by
    size. It doesn't use f.
    """

    claims = ("unanimous",)
    histories = ("short", "long")
    follows_clients = True

    def __init__(
        self,
        warmup: Count = 3,
        eps: Positive = 0.5,
        min_samples: PositiveCount = 5,
        confirm: PositiveCount = 2,
        unreliable_weight: Share = 0.5,
    ) -> None:
        self.warmup, self.eps, self.min_samples = warmup, eps, min_samples
        self.confirm, self.unreliable_weight = confirm, unreliable_weight
        self.state["suspicions"] = {}  # id -> those of its last `confirm` rounds

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        ids, record = updates.ids.tolist(), self.state["suspicions"]
        judged = [client for client in ids if context.history.count(client) > self.warmup]
        if len(judged) >= FEWEST_JUDGED:
            for client, suspicion in zip(judged, self._suspicions(judged, context), strict=True):
                record[client] = [*record.get(client, ()), str(suspicion)][-self.confirm :]
        verdicts = [self._verdict(client) for client in ids]
        factors = {Verdict.BENIGN: 1.0, Verdict.UNRELIABLE: self.unreliable_weight}
        weights = mean_weights(updates, context, "auto") * [factors.get(v, 0.0) for v in verdicts]
        return Aggregate(weighted_mean(updates.deltas, weights), weights, verdicts)

    def _verdict(self, client: int) -> Verdict:
        latest = self.state["suspicions"].get(client, ())
        if len(latest) < self.confirm or Verdict.BENIGN in latest:
            return Verdict.BENIGN
        return Verdict.UNRELIABLE if Verdict.UNRELIABLE in latest else Verdict(latest[-1])

    def _suspicions(self, ids: list[int], context: Context) -> list[Verdict]:
        short, long = context.history.short(ids), context.history.long(ids)
        trusted = np.flatnonzero([self._verdict(client) not in ATTACKS for client in ids])
        tests = {
            Verdict.SIGN_FLIP: lambda rows: opposed(short, trusted)[rows],
            Verdict.NOISE: lambda rows: self._noisy(short, rows),
            Verdict.TARGETED: lambda rows: _minority(long, rows),
            Verdict.UNRELIABLE: lambda rows: least_aligned(short, rows),
        }
        suspicions, left = [Verdict.BENIGN] * len(ids), np.arange(len(ids))
        for suspicion, test in tests.items():
            if len(left) >= FEWEST_JUDGED:
                caught = test(left)
                for row in left[caught]:
                    suspicions[row] = suspicion
                left = left[~caught]
        return suspicions

    def _noisy(self, short: Tensor, rows: np.ndarray) -> np.ndarray:
        labels = dbscan(squared_distances(short)[np.ix_(rows, rows)], self.eps, self.min_samples)
        return far_noise(short, rows, labels, largest_cluster(labels))


def opposed(short: Tensor, trusted: np.ndarray) -> np.ndarray:
    """Whether each row has a negative cosine with the median of the trusted ones, if any are."""
    return cosines(short, coordinate_median(short, trusted if len(trusted) else None)) < 0


def far_noise(short: Tensor, rows: np.ndarray, labels: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Which of `rows` are DBSCAN's noise, and beyond the widest gap in distance from the core."""
    if core.all() or not core.any():
        return np.zeros(len(rows), bool)
    distances = row_norms(short, coordinate_median(short, rows[core]))[rows]
    return ~core & (labels < 0) & (distances > widest_gap(distances[~core]))


def least_aligned(short: Tensor, rows: np.ndarray) -> np.ndarray:
    """Which of `rows` lie below the widest gap in cosine with their median."""
    alignment = cosines(short, coordinate_median(short, rows))[rows]
    return alignment < widest_gap(alignment)


def _minority(long: Tensor, rows: np.ndarray) -> np.ndarray:
    labels = two_means(squared_distances(long)[np.ix_(rows, rows)])
    return 2 * np.bincount(labels)[labels] < len(rows)
