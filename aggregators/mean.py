"""Federated averaging, and the oracle baseline."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal

import numpy as np

from byzlab.config.ranges import Count
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator
from .kernels.means import weighted_mean

Weighting = Literal["auto", "size", "uniform"]


def mean_weights(updates: Updates, context: Context, weighting: Weighting) -> np.ndarray:
    """`auto` weights by size, unless the cohort was drawn by size, which would count it twice."""
    by_size = weighting == "size" or (weighting == "auto" and not context.drawn_by_size)
    return updates.multipliers * updates.sizes if by_size else updates.multipliers


class Mean(Aggregator):
    """sum_i s_i x_i / sum_i s_i, for reported sizes s_i. It tolerates no attacker.

    McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data",
    AISTATS 2017.
    """

    claims: Collection[str] = ("anonymous", "offset_free", "unanimous")
    averages_buffers = True

    def __init__(self, weighting: Weighting = "auto") -> None:
        self.weighting = weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        weights = self._weights(updates, context)
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    def _weights(self, updates: Updates, context: Context) -> np.ndarray:
        return mean_weights(updates, context, self.weighting)


class Oracle(Mean):
    """The mean of the clients that are not attacking in this round: a ceiling, not a defence.

    It is the one rule that a run tells who the attackers are. Outside a run, pass `malicious`.
    """

    claims = ("offset_free", "unanimous")
    follows_clients = True

    def __init__(self, weighting: Weighting = "auto", malicious: Sequence[Count] | None = None):
        super().__init__(weighting)
        self._attackers_in: Callable[[int], Collection[int]] | None = None
        if malicious is not None:
            self._attackers_in = lambda _: malicious

    def reveal_attackers(self, attackers_in: Callable[[int], Collection[int]]) -> None:
        if self._attackers_in is not None:
            raise InputError("a run tells the oracle who attacks: leave aggregator.malicious unset")
        self._attackers_in = attackers_in

    def _weights(self, updates: Updates, context: Context) -> np.ndarray:
        if self._attackers_in is None:
            raise InputError("outside a run, the oracle needs malicious=[ids]")
        is_honest = ~np.isin(updates.ids, list(self._attackers_in(context.round)))
        return super()._weights(updates, context) * is_honest
