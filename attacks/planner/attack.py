"""Plan pushes over the coming rounds that leave the worst model at their end, and send the first.

It is model-predictive control. Gradient descent on the attackers' own samples stands in for the
federation, and its rates are fitted to the broadcast models.
"""

from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import PositiveCount
from byzlab.core.threads import parallel_map
from byzlab.data.dataset import Split

from ..base import Attack, Sees, View
from .delivery import Rehearsed, Unrehearsed
from .dynamics import Calibration
from .evolution import Effort
from .mixtures import Mixtures
from .plan import improved
from .surrogate import Surrogate, draw_samples

Knowledge = Literal["own_data", "colluders", "all_updates", "defence"]

_FIRST_PASSES, _PASSES = 12, 2
_MOST_PLANNED = 1 << 26  # numbers in a plan, which shortens the horizon for a large model
_LEAST_HORIZON = 4
_LOGGED = "rate", "reach", "normalisation", "momentum"


class Planner(Attack):
    """Plans small pushes over many rounds, whose harm adds up in ways that training doesn't undo.

    It looks `horizon` rounds ahead, on `samples` of the attackers' samples. With `sees=defence`, it
    spends `rehearsals` a round on getting the push accepted.
    """

    sees = Sees.DEFENCE

    def __init__(
        self,
        sees: Knowledge = "defence",
        horizon: Annotated[int, Field(ge=1, le=1000)] = 30,
        samples: PositiveCount = 160,
        rehearsals: Annotated[int, Field(ge=8, le=100_000)] = 32,
    ) -> None:
        self.sees = Sees[sees.upper()]
        self.trains = self.sees < Sees.ALL_UPDATES
        self.horizon, self.samples, self.rehearsals = horizon, samples, rehearsals

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        for memory in self.state.values():
            Calibration(memory).observe(weights)
            Unrehearsed.observe(memory, weights)

    def craft(self, view: View) -> Tensor:
        # On one thread, so that its choices don't depend on the number of cores.
        return parallel_map(self._craft, [view], view.weights.device)[0]

    def surrogate(self, samples: Split) -> Surrogate:
        return Surrogate(self.scene, samples)

    def unrehearsed(
        self, view: View, memory: dict[str, Any], known: Tensor, push: Tensor, step: Tensor
    ) -> Tensor:
        """What it sends if it doesn't know the rule. `step` is the one expected without a push."""
        return Unrehearsed(view, memory).rows(known, push, step)

    def _craft(self, view: View) -> Tensor:
        # Attackers that don't collude each have a plan of their own.
        memory = self.state.setdefault(
            str(view.ids[0]) if self.sees == Sees.OWN_DATA else "all", {}
        )
        known = (view.own if self.trains else view.honest).nan_to_num(0.0, 0.0, 0.0)
        rehearsed = Rehearsed(view, memory) if self.sees == Sees.DEFENCE else None
        calibration, draw = Calibration(memory), partial(self._drawn_surrogate, view)

        gradient = draw().gradient(view.weights)  # on the same samples in every round
        normalisation = rehearsed.normalisation() if rehearsed else 0.0
        dynamics = calibration.fit(gradient, known.mean(dim=0), normalisation)
        if not 0 < dynamics.reach < torch.inf:  # The model has stopped, or diverged.
            return known.mean(dim=0)
        pushes = self._carried_over(view, memory)
        for number in range(_PASSES if "pushes" in memory else _FIRST_PASSES):
            pushes = improved(pushes, view.weights, draw(view.round, number), dynamics)
        memory["pushes"], memory["planned_in"], push = pushes, view.round, pushes[0]
        calibration.expect(view.weights, gradient, push)
        view.log.update({name: getattr(dynamics, name) for name in _LOGGED})

        if rehearsed is None:
            return self.unrehearsed(view, memory, known, push, -dynamics.rate * gradient)
        mixtures = Mixtures(view, self.scene.layout, push, gradient, memory.get("sent", {}))
        return rehearsed.rows(mixtures, push / dynamics.reach, Effort(self.rehearsals))

    def _drawn_surrogate(self, view: View, *key: int) -> Surrogate:
        rng = view.keys.rng("planner samples", *key)
        return self.surrogate(draw_samples(self.scene, view.data, self.samples, rng))

    def _carried_over(self, view: View, memory: dict[str, Any]) -> Tensor:
        """The rest of the last plan, with its last push repeated to fill the horizon."""
        affordable = max(_LEAST_HORIZON, _MOST_PLANNED // len(view.weights))
        length = max(1, min(self.horizon, affordable, self.scene.rounds - view.round + 1))
        pushes = memory.get("pushes", view.zeros()[None])
        elapsed = view.round - memory.get("planned_in", view.round)
        return pushes[(torch.arange(length) + elapsed).clamp(max=len(pushes) - 1)]
