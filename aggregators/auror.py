"""Auror.

Shen, Tople and Saxena, "Auror: Defending Against Poisoning Attacks in Collaborative Deep Learning
Systems", ACSAC 2016.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, by_client, outlier_verdicts
from .kernels.clusters import two_means
from .kernels.distances import row_norms, squared_distances
from .kernels.means import weighted_mean
from .kernels.order import reduce_sorted
from .support.output_layer import find_output_layer


class Auror(HonestMajority, Aggregator):
    """The mean of the larger cluster of 2-means on the indicative coordinates. Needs n > 2f.

    A coordinate is indicative if, in any of the first `warmup` rounds, its own two centres were
    `threshold` apart. All rows are kept if there is none, if the clusters are equal in size, or if
    no indicative coordinate holds them that far apart.
    """

    claims = ("size_free", "unanimous")

    def __init__(
        self,
        threshold: Positive = 0.002,
        warmup: PositiveCount = 10,
        features: Literal["all", "output_layer"] = "all",
    ) -> None:
        self.threshold, self.warmup, self.features = threshold, warmup, features

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, kept = updates.deltas, np.ones(len(updates), bool)
        indicative = self._indicative(rows, context)
        context.log["indicative"] = count = int(indicative.sum())
        if count:
            chosen = rows if count == rows.shape[1] else rows[:, indicative]
            labels = two_means(squared_distances(chosen))
            larger = labels == np.bincount(labels).argmax()
            centre = weighted_mean(chosen, larger)
            context.log["scores"] = by_client(updates, row_norms(chosen, centre))
            gap = (centre - weighted_mean(chosen, ~larger)).abs().max()
            if 2 * larger.sum() > len(rows) and gap >= self.threshold:
                kept = larger
        return Aggregate(weighted_mean(rows, kept), kept, outlier_verdicts(kept))

    def _indicative(self, rows: Tensor, context: Context) -> Tensor:
        marks: Tensor = self.state.get("indicative", torch.zeros_like(rows[0], dtype=torch.bool))
        played = self.state.get("rounds", 0)
        if played < self.warmup and len(rows) > 1:
            marks = marks.clone()
            for part in self._columns(context):
                marks[part] |= reduce_sorted(rows[:, part], _centre_gaps) >= self.threshold
            self.state.update(indicative=marks, rounds=played + 1)
        return marks

    def _columns(self, context: Context) -> list[slice]:
        if self.features == "output_layer" and (
            layer := find_output_layer(context, otherwise="all coordinates are searched")
        ):
            return [part for part in (layer.weight, layer.bias) if part is not None]
        return [slice(None)]


def _centre_gaps(columns: Tensor) -> Tensor:
    """On a line, 2-means is exact: the best of the n - 1 cuts of each sorted column."""
    n, values = columns.shape[1], columns.double()
    below = torch.arange(1, n).to(values)
    shortfalls = (values - values.mean(dim=1, keepdim=True)).cumsum_(dim=1)[:, :-1].abs_()
    cuts = (shortfalls * (below * (n - below)).rsqrt()).argmax(dim=1, keepdim=True)
    return (shortfalls.gather(1, cuts) * (n / (below * (n - below)))[cuts])[:, 0]
