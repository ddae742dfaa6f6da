"""The geometric trimmed sum.

Gaucher, Dieuleveut and Hendrikx, "Unified Breakdown Analysis for Byzantine Robust Gossip",
ICML 2025.
"""

from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from ..support.at_a_node import NodeRule, attackers_weight, without_farthest


class GeometricTrimmedSum(NodeRule):
    """x_i + sum_j W_ij (x_j - x_i), over all but the farthest weight b, that of f neighbours."""

    stacks = True

    def check(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        return stack.mixed(without_farthest(stack, stack.distances(), attackers_weight(stack)))
