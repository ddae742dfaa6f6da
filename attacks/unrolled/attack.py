"""Plan the attackers' updates by gradient ascent through a simulation of the coming rounds."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from byzlab.core.threads import parallel_map
from byzlab.errors import Illegal

from ..base import Attack, Sees, View
from .fitted import fitted_rows
from .forecast import Forecast
from .forms import FORMS
from .traced import traced_rows

_MOST_NUMBERS = 1 << 22  # in a round's updates
_MOST_UNROLLED = 1 << 23  # in all planned rounds' updates, each of which is held some thirty times


class Unrolled(Attack):
    """Rebuilds the honest clients from their updates, and plans through their future training.

    `form=steady` and `form=final` differentiate the rule's own code, and `form=fitted`, to which
    they fall back if they can't, a linear model of it. They look `horizon` rounds ahead, by default
    12. `form=fitted_long` looks 20 ahead, and rehearses up to four times as much.
    """

    sees = Sees.DEFENCE
    trains = False
    needs_server = True

    def __init__(
        self,
        form: Literal["steady", "final", "fitted", "fitted_long"] = "steady",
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
        form = FORMS[self.form]
        affordable = _MOST_UNROLLED // (view.n * len(view.weights))
        rounds = min(
            self.horizon or form.horizon, affordable, max(1, view.understudy.rounds_left + 1)
        )
        replicas = self.state.setdefault("replicas", {})
        forecast = Forecast(self.scene, view, replicas, rounds, form.local_steps)
        if form.effort is None and "fitted" not in self.state:
            rows = traced_rows(forecast, form, self.state.setdefault("traced", {}))
            if rows is not None:
                return rows
            del self.state["traced"]
        form = form if form.effort else FORMS["fitted"]
        return fitted_rows(forecast, form, self.state.setdefault("fitted", {}))
