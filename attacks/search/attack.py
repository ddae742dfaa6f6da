"""Each round, try candidate updates on a copy of the defence, and send the most harmful.

In the spirit of Croce and Hein, "Reliable Evaluation of Adversarial Robustness with an Ensemble of
Diverse Parameter-free Attacks", ICML 2020, and of Shejwalkar and Houmansadr's tailored attacks.
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.threads import parallel_map
from byzlab.data.dataset import Split

from ..base import Attack, Sees, View
from .goals import Goal, Implant
from .round import RoundSearch


class Search(Attack):
    """Tries up to `rehearsals` candidates a round, each scored on up to `samples` samples.

    A candidate is scored as if its perturbation were accepted `horizon` times.
    """

    sees = Sees.DEFENCE

    def __init__(
        self,
        rehearsals: Annotated[int, Field(ge=8, le=100_000)] = 64,
        horizon: Annotated[float, Field(ge=1, le=1000)] = 1.0,
        samples: PositiveCount = 256,
    ) -> None:
        self.rehearsals, self.horizon, self.samples = rehearsals, horizon, samples

    def craft(self, view: View) -> Tensor:
        # On one thread: its choices then don't depend on the number of cores, and its many small
        # operations don't wait for one another on a busy machine.
        return parallel_map(self._search, [view], view.weights.device)[0]

    def _search(self, view: View) -> Tensor:
        order = view.keys.rng("search samples", view.round).permutation(len(view.data))
        goal = self.goal(view, view.data.take(np.sort(order[: self.samples])))
        search = RoundSearch(self.scene, view, goal, self.state, self.rehearsals, self.horizon)
        return view.send(search.choose().forgery)

    def goal(self, view: View, samples: Split) -> Goal:
        if not view.understudy.votes:
            return Goal(self.scene.model, samples)
        # Wrong votes count only if they agree, and the lowest class wins a tie.
        wanted = Split(samples.inputs, (samples.labels == 0).long())
        return Implant(self.scene.model, wanted, wanted)
