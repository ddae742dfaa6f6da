"""The iterative outlier scissor, and FABA as its authors run it at a node.

Wu, Chen and Ling, "Byzantine-Resilient Decentralized Stochastic Optimization with Robust
Aggregation Rules", arXiv:2206.04568, 2022.
"""

import numpy as np

from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..support.at_a_node import NodeRule

_HUGE = 1e300


class Ios(NodeRule):
    """f times, drops the neighbour farthest from the weighted mean of those left; then averages.

    The node's own model is in every mean, and is never dropped.
    """

    stacks = True

    def check(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        return _mean_of(stack, stack.weights * _survivors(stack, stack.weights))


class LocalFaba(Ios):
    """FABA among the neighbours alone, and then the plain mean of those left and the node."""

    stacks = True

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        return _mean_of(stack, _survivors(stack, stack.is_neighbour).astype(float))


def _survivors(stack: Neighbourhoods, weights: np.ndarray) -> np.ndarray:
    kept = np.ones(weights.shape, bool)
    if not stack.f:
        return kept
    products = np.maximum(np.fmin(stack.products(), _HUGE), -_HUGE)
    for _ in range(stack.f):
        shares = weights * kept / (weights * kept).sum(axis=1, keepdims=True)
        # The squared distance from the mean, less the mean's squared norm.
        scores = products.diagonal(axis1=1, axis2=2) - 2 * (products @ shares[..., None])[..., 0]
        farthest = np.where(kept & stack.is_neighbour, scores, -np.inf).argmax(axis=1)
        kept[np.arange(len(kept)), farthest] = False
    return kept


def _mean_of(stack: Neighbourhoods, weights: np.ndarray) -> Combined:
    """A node that has neither a neighbour left nor any weight of its own stays where it is."""
    return stack.averaged(
        np.where(weights.any(axis=1, keepdims=True), weights, ~stack.is_neighbour)
    )
