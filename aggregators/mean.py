"""Federated averaging."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from .base import Aggregator
from .kernels.means import weighted_mean
from .support.needs import Needs

Weighting = Literal["auto", "size", "uniform"]


def mean_weights(updates: Updates, context: Context, weighting: str | None) -> np.ndarray:
    """`auto` weights by size, unless the cohort was drawn by size, which would count it twice."""
    by_size = weighting == "size" or (weighting == "auto" and not context.drawn_by_size)
    return updates.multipliers * updates.sizes if by_size else updates.multipliers


class Mean(Aggregator):
    """sum_i s_i x_i / sum_i s_i, for reported sizes s_i. It tolerates no attacker.

    McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data",
    AISTATS 2017.
    """

    claims: Collection[str] = ("anonymous", "offset_free", "unanimous")
    averages_buffers = stacks = True

    def __init__(self, weighting: Weighting = "auto") -> None:
        self.weighting = weighting

    @property
    def needs(self) -> Needs:
        return replace(super().needs, is_mean=type(self) is Mean)

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        weights = self._weights(updates, context)
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        return stack.averaged(stack.weights * (stack.sizes if self.weighting == "size" else 1))

    def _weights(self, updates: Updates, context: Context) -> np.ndarray:
        return mean_weights(updates, context, self.weighting)
