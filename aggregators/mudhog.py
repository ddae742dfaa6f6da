"""MUD-HoG.

Gupta, Luo, Ngo and Das, "Long-Short History of Gradients Is All You Need: Detecting Malicious
and Unreliable Clients in Federated Learning", ESORICS 2022.
"""

import numpy as np
from torch import Tensor

from aggregators.base import Aggregator
from aggregators.kernels.distances import cosines, row_norms, squared_distances
from aggregators.kernels.means import weighted_mean
from aggregators.kernels.order import coordinate_median
from aggregators.mean import mean_weights
from byzlab.config.ranges import Count, Positive, PositiveCount, Share
from byzlab.core.judgement import Aggregate, Context, Verdict
from byzlab.core.updates import Updates

_ATTACKS = (Verdict.SIGN_FLIP, Verdict.NOISE, Verdict.TARGETED)


class MudHog(Aggregator):
    """Four tests on the short and long histories, each on the clients that the earlier ones left.

    A suspicion is confirmed after `confirm` consecutive rounds. Attackers are then excluded, and
    unreliable clients down-weighted, in a mean weighted by size. It doesn't use f.
    """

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
        self.state["strikes"] = {}  # id -> (suspicion, consecutive rounds)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        judged = [c for c in updates.ids.tolist() if context.history.count(c) > self.warmup]
        strikes = self.state["strikes"]
        for client, suspicion in zip(judged, self._suspicions(judged, context), strict=True):
            earlier, rounds = strikes.get(client, (None, 0))
            strikes[client] = (str(suspicion), rounds + 1 if earlier == suspicion else 1)
        verdicts = [self._verdict(client) for client in updates.ids.tolist()]
        factors = {Verdict.BENIGN: 1.0, Verdict.UNRELIABLE: self.unreliable_weight}
        weights = mean_weights(updates, context, "auto") * [factors.get(v, 0.0) for v in verdicts]
        return Aggregate(weighted_mean(updates.deltas, weights), weights, verdicts)

    def _verdict(self, client: int) -> Verdict:
        suspicion, rounds = self.state["strikes"].get(client, (Verdict.BENIGN, 0))
        return Verdict(suspicion) if rounds >= self.confirm else Verdict.BENIGN

    def _suspicions(self, ids: list[int], context: Context) -> list[Verdict]:
        suspicions = [Verdict.BENIGN] * len(ids)
        if len(ids) < 3:
            return suspicions
        short, long = context.history.short(ids), context.history.long(ids)
        trusted = [row for row, client in enumerate(ids) if self._verdict(client) not in _ATTACKS]
        reference = coordinate_median(short[trusted] if trusted else short)
        tests = {
            Verdict.SIGN_FLIP: lambda rows: cosines(short[rows], reference) < 0,
            Verdict.NOISE: lambda rows: self._noisy(short[rows]),
            Verdict.TARGETED: lambda rows: _smaller_of_two_means(long[rows]),
            Verdict.UNRELIABLE: lambda rows: _least_aligned(short[rows]),
        }
        left = np.arange(len(ids))
        for suspicion, test in tests.items():
            if len(left) >= 3:
                caught = test(left)
                for row in left[caught]:
                    suspicions[row] = suspicion
                left = left[~caught]
        return suspicions

    def _noisy(self, short: Tensor) -> np.ndarray:
        from sklearn.cluster import DBSCAN

        clustering = DBSCAN(self.eps, min_samples=self.min_samples, metric="precomputed")
        labels = clustering.fit_predict(np.sqrt(squared_distances(short)))
        noisy = np.zeros(len(short), bool)
        if (labels >= 0).any():
            outside = labels != np.bincount(labels[labels >= 0]).argmax()
            distances = row_norms(short[outside], coordinate_median(short[~outside]))
            noisy[outside] = (distances > _widest_gap(distances)) & (labels[outside] < 0)
        return noisy


def _widest_gap(values: np.ndarray) -> float:
    """The middle of the widest gap between neighbouring values; NaN if there is no gap."""
    ordered = np.unique(values)
    if len(ordered) < 2:
        return np.nan
    at = int(np.diff(ordered).argmax())
    return float(ordered[at : at + 2].mean())


def _least_aligned(short: Tensor) -> np.ndarray:
    alignment = cosines(short, coordinate_median(short))
    return alignment < _widest_gap(alignment)


def _smaller_of_two_means(long: Tensor) -> np.ndarray:
    from sklearn.cluster import KMeans

    # Classical scaling gives n coordinates with the same distances as the d original ones.
    squared = squared_distances(long)
    if not squared.any():
        return np.zeros(len(long), bool)
    centring = np.eye(len(long)) - 1 / len(long)
    values, vectors = np.linalg.eigh(-centring @ (squared / squared.max()) @ centring / 2)
    labels = KMeans(2, n_init=10, random_state=0).fit_predict(vectors * np.sqrt(values.clip(0)))
    sizes = np.bincount(labels, minlength=2)
    return (labels == sizes.argmin()) & (sizes[0] != sizes[1])
