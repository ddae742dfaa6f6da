"""A Little Is Enough.

Baruch, Baruch and Goldberg, "A Little Is Enough: Circumventing Defenses for Distributed
Learning", NeurIPS 2019.
"""

import logging
from statistics import NormalDist

from torch import Tensor

from byzlab.config.ranges import Finite
from byzlab.core.reach import Lent

from .base import View
from .support.knowledge import FullKnowledge, PartialKnowledge

logger = logging.getLogger(__name__)


def default_z(n: int, f: int) -> float:
    """The normal quantile of (n - f - s) / (n - f), where s = floor(n/2 + 1) - f.

    s honest clients must side with the attackers for a majority. Where the quantile would be
    infinite, it is taken half a client inside the range.
    """
    honest = max(1, n - f)
    others = min(max(honest - (n // 2 + 1 - f), 0.5), honest - 0.5)
    return NormalDist().inv_cdf(others / honest)


class _Warning(Lent):
    """The attack's copies, one for each receiver on a graph, share it."""

    is_given = False


class Alie(FullKnowledge):
    """Sends mean + z * deviation of the honest deltas, coordinate by coordinate.

    A delta is minus a gradient, so this is the authors' mean - z * deviation of gradients.
    """

    def __init__(self, z: Finite | None = None) -> None:
        self.z = z
        self._warning = _Warning()

    def craft(self, view: View) -> Tensor:
        z = default_z(view.n, len(view.ids)) if self.z is None else self.z
        if z <= 0 and not self._warning.is_given:
            self._warning.is_given = True
            message = "ALIE's z is %.3f, not positive, with %d attackers in %d: set attack.z"
            logger.warning(message, z, len(view.ids), view.n)
        view.log["z"] = z
        mean, deviation = self._known_moments(view)
        return mean + z * deviation


class AliePartial(PartialKnowledge, Alie):
    """With the mean and deviation of the attackers' own updates, as in the paper."""
