"""Where an attack gets the honest updates that it reasons from."""

import numpy as np
from torch import Tensor

from byzlab.core.moments import column_moments

from ..base import Attack, Scene, Sees, View


class FullKnowledge(Attack):
    """Reads the honest clients' updates."""

    sees = Sees.ALL_UPDATES
    trains = False

    def _known_rows(self, view: View) -> Tensor:
        return view.honest

    def _known_moments(self, view: View) -> tuple[Tensor, Tensor]:
        return view.honest_moments()


class PartialKnowledge(FullKnowledge):
    """The attackers train honestly, and take their own updates for a sample of everyone's."""

    sees = Sees.COLLUDERS
    trains = True

    def prepare(self, scene: Scene) -> None:
        if len(scene.members) < 2:
            raise ValueError("it estimates a spread from its own updates, so it needs 2 attackers")

    def _known_rows(self, view: View) -> Tensor:
        return view.own

    def _known_moments(self, view: View) -> tuple[Tensor, Tensor]:
        return column_moments(view.own, np.arange(len(view.own)))
