"""Multi-Krum.

Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent",
NeurIPS 2017.
"""

from byzlab.config.ranges import Positive, PositiveCount

from .krum import Krum


class MultiKrum(Krum):
    """The mean of the m rows with the best Krum scores, scored once; m = n - f by default."""

    stacks = True

    def __init__(
        self,
        m: PositiveCount | None = None,
        neighbours: PositiveCount | None = None,
        power: Positive = 2,
    ) -> None:
        super().__init__(neighbours, power)
        self.m = m

    def check(self, n: int, f: int) -> None:
        super().check(n, f)
        self.require(self._kept(n, f) <= n - f, f"n - f >= m = {self.m}", n, f)

    def _kept(self, n: int, f: int) -> int:
        return self.m or n - f
