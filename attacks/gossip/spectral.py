"""The spectral heterogeneity attack.

Gaucher, Dieuleveut and Hendrikx, "Unified Breakdown Analysis for Byzantine Robust Gossip",
ICML 2025.
"""

from torch import Tensor

from byzlab.config.ranges import NonNegative

from ..base import View
from .scaled import PushesReceiver


class Spectral(PushesReceiver):
    """Sends node i x_i + zeta e_i sum_j e_j x_j, which pushes the weakest cut's two sides apart.

    e is the honest graph's Fiedler vector.
    """

    needs_fixed_graph = True

    def __init__(self, zeta: NonNegative | None = None) -> None:
        super().__init__(zeta)

    def pushed(self, view: View, scale: float) -> Tensor:
        own = view.honest_row(view.honest_ids.index(view.receiver))
        return own.add_(view.disagreement, alpha=scale)
