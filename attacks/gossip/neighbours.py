"""Attacks made from the receiver's honest neighbours, without its own model.

Wu, Chen and Ling, "Byzantine-Resilient Decentralized Stochastic Optimization with Robust
Aggregation Rules", arXiv:2206.04568, 2022.
"""

from statistics import NormalDist

import numpy as np
from torch import Tensor

from byzlab.core.moments import column_moments

from ..base import View
from ..support.knowledge import FullKnowledge


class Duplicate(FullKnowledge):
    """Sends the model of one of the receiver's honest neighbours, drawn afresh in each round."""

    needs_graph = True

    def craft(self, view: View) -> Tensor:
        return view.honest_row(view.rng(view.ids[0]).choice(_neighbours(view)))


class LocalAlie(FullKnowledge):
    """ALIE with the mean and deviation of the receiver's honest neighbours.

    For a degree k, z is the normal quantile of (k - s) / k, where s = floor((k + 1) / 2) - f.
    """

    needs_graph = True

    def craft(self, view: View) -> Tensor:
        degree = view.n - 1
        others = degree - ((degree + 1) // 2 - len(view.ids))
        z = NormalDist().inv_cdf(min(max(others, 0.5), degree - 0.5) / degree)
        mean, deviation = column_moments(view.honest, _neighbours(view))
        return mean + z * deviation


def _neighbours(view: View) -> np.ndarray:
    """Their positions among the honest rows; the receiver's own, if it has none."""
    is_other = np.array(view.honest_ids) != view.receiver
    return np.flatnonzero(is_other) if is_other.any() else np.zeros(1, int)
