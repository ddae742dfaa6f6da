"""The base of rules that are centred on a node's own model."""

from abc import abstractmethod
from collections.abc import Collection

import numpy as np

from byzlab.core.updates import Updates
from byzlab.errors import TooFewRows
from byzlab.protocol.judgement import Aggregate, Context
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..base import Aggregator
from ..kernels.means import clipping_scales

_ROUNDING = 1e-9  # of a sum of weights


class NodeRule(Aggregator):
    """Outside a run, the row with the lowest id is the node's own, and the weights are equal."""

    claims: Collection[str] = ("offset_free", "size_free", "unanimous")
    needs_graph = follows_clients = True

    @abstractmethod
    def aggregate_stack(self, stack: Neighbourhoods) -> Combined: ...

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        deltas, weights = self.aggregate_stack(alone(updates, context))
        return Aggregate(deltas[0], None if weights is None else weights[0])


def alone(updates: Updates, context: Context) -> Neighbourhoods:
    """One neighbourhood as a stack. The weight of a row that was dropped stays with the node."""
    node, weights, own = context.node, updates.multipliers.astype(float), 0
    if node is None:
        weights /= weights.sum()
    elif node.id not in updates.ids:
        raise TooFewRows("the node's own update is not finite")
    else:
        own = int(np.flatnonzero(updates.ids == node.id)[0])
        weights[own] += max(0, 1 - weights.sum())
    return Neighbourhoods(
        updates.deltas,
        np.arange(len(updates))[None],
        np.array([own]),
        weights[None],
        updates.sizes[None],
        context.f,
        context.round,
        context.weights,
        None if node is None else [node],
    )


def attackers_weight(stack: Neighbourhoods) -> np.ndarray:
    """`[k, 1]`: the most weight that f neighbours can have."""
    heaviest_first = -np.sort(-stack.weights * stack.is_neighbour, axis=1)
    return heaviest_first[:, : stack.f].sum(axis=1, keepdims=True)


def without_farthest(
    stack: Neighbourhoods, distances: np.ndarray, amount: np.ndarray
) -> np.ndarray:
    """`[k, m]`: the neighbours' weights, once this `[k, 1]` amount is taken from the farthest.

    A row on the boundary keeps the rest of its weight. Of equally far rows, the last goes first.
    """
    order = np.argsort(distances, axis=1, kind="stable")[:, ::-1]
    weights = np.take_along_axis(stack.weights * stack.is_neighbour, order, axis=1)
    left = np.minimum(weights.cumsum(axis=1) - amount, weights)
    kept = np.empty_like(left)
    np.put_along_axis(kept, order, np.where(left > _ROUNDING * amount, left, 0), axis=1)
    return kept


def clipped_at(stack: Neighbourhoods, distances: np.ndarray, radii: np.ndarray | float) -> Combined:
    """A gossip step in which no neighbour counts as farther away than the node's radius."""
    return stack.mixed(stack.weights * clipping_scales(distances, radii))
