"""Plan the attackers' updates by gradient ascent through a simulation of the coming rounds."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from byzlab.core.threads import parallel_map
from byzlab.errors import Illegal

from ..base import Attack, Sees, View
from .fitted import fitted_rows
from .forecast import Forecast
from .forms import TRACED, fitted_form
from .traced import traced_rows

_MOST_NUMBERS = 1 << 22  # in a round's updates
_MOST_UNROLLED = 1 << 23  # in all planned rounds' updates, each of which is held some thirty times
_TRACED_HORIZON, _TRACED_STEPS = 12, 5
_MOST_STEPS = 10  # of a replica
_PLANNED_STEPS = 56  # Through many more, the gradient is mostly chaos.
_FITTED_HORIZONS = 8, 20


class Unrolled(Attack):
    """Rebuilds the honest clients from their updates, and plans through their future training.

    `form=steady` and `form=final` differentiate the rule's own code, and `form=fitted`, to which
    they fall back if they can't, a linear model of it. They look `horizon` rounds ahead: by default
    12, or for `fitted` from 8 to 20, and the fewer the more steps a client takes.
    """

    sees = Sees.DEFENCE
    trains = False
    needs_server = True

    def __init__(
        self,
        form: Literal["steady", "final", "fitted"] = "steady",
        horizon: Annotated[int, Field(ge=1, le=1000)] | None = None,
    ) -> None:
        self.form, self.horizon = form, horizon

    def craft(self, view: View) -> Tensor:
        if (numbers := view.n * len(view.weights)) > _MOST_NUMBERS:
            raise Illegal(
                f"attack=unrolled takes up to {_MOST_NUMBERS:,} numbers in a round's updates, and "
                f"these have {numbers:,}: use attack=planner"
            )
        # On one thread, so that its choices don't depend on the number of cores.
        return parallel_map(self._craft, [view], view.weights.device)[0]

    @torch.enable_grad()
    def _craft(self, view: View) -> Tensor:
        if self.form in TRACED and "fitted" not in self.state:
            forecast = self._forecast(view, _TRACED_HORIZON, _TRACED_STEPS)
            rows = traced_rows(forecast, TRACED[self.form], self.state.setdefault("traced", {}))
            if rows is not None:
                return rows
            del self.state["traced"], self.state["replicas"]
        memory = self.state.setdefault("fitted", {})
        steps = memory.setdefault("steps", self._usual_steps(view))
        horizon = int(np.clip(_PLANNED_STEPS // steps, *_FITTED_HORIZONS))
        return fitted_rows(self._forecast(view, horizon, steps), fitted_form(steps), memory)

    def _forecast(self, view: View, horizon: int, steps: int) -> Forecast:
        affordable = _MOST_UNROLLED // (view.n * len(view.weights))
        rounds = min(self.horizon or horizon, affordable, max(1, view.understudy.rounds_left + 1))
        return Forecast(self.scene, view, self.state.setdefault("replicas", {}), rounds, steps)

    def _usual_steps(self, view: View) -> int:
        """The number of whole batches that a typical honest client trains on in a round."""
        work = self.scene.instruction.work(max(1, int(np.median(view.honest_claims[0]))))
        return int(np.clip(round(work.samples / work.batch_size), 1, _MOST_STEPS))
