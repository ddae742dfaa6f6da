"""CS+, the clipped sum with a radius that needs no tuning.

Gaucher, Dieuleveut and Hendrikx, "Unified Breakdown Analysis for Byzantine Robust Gossip",
ICML 2025.
"""

from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..support.at_a_node import NodeRule, attackers_weight, clipped_at, without_farthest


class CsPlus(NodeRule):
    """ClippedGossip at the largest distance that is left without the farthest weight 2b.

    b is the weight of f neighbours. With 2f neighbours or fewer, the radius would be 0.
    """

    stacks = True

    def check(self, n: int, f: int) -> None:
        self.require(not f or n > 2 * f + 1, "n > 2f + 1", n, f)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        distances = stack.distances()
        is_left = without_farthest(stack, distances, 2 * attackers_weight(stack)) > 0
        return clipped_at(stack, distances, (distances * is_left).max(axis=1, keepdims=True))
