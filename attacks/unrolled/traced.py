"""Planning each attacker's update through the rule's own code and state."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.updates import Updates
from byzlab.errors import CannotCopy
from byzlab.tracing import Tracing

from ..base import Forgery
from ..support.vectors import unit
from .forecast import Forecast, spread_of
from .forms import Form
from .plan import Plan

_FIRST_STEP = 2.0  # It leaves enough of the noise to keep the attackers apart.
_JUDGED_EVERY = 3  # rounds


def traced_rows(forecast: Forecast, form: Form, memory: dict[str, Any]) -> Tensor | None:
    """None if the rule can't be differentiated. The caller keeps `memory`."""
    view = forecast.view
    plan = Plan(memory, view.round, unit(view.noise()), forecast.rounds, form.momentum)
    with view.sending(Forgery(view.zeros())) as updates:
        template = updates.copy()
    for number, rng in enumerate(forecast.passes(plan.is_new)):
        try:
            slopes = _slopes(forecast, form, template, plan.pushes.requires_grad_(), rng)
        except (CannotCopy, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # It is no fault of a rule's to fail on traced arrays.
            view.log["untraceable"] = f"{type(error).__name__}: {error}"[:200]
            return None
        if plan.is_new and not number:
            plan.turn(slopes, _FIRST_STEP)
        else:
            plan.stretch(slopes)
            plan.turn(slopes, form.step)
    view.log["length"] = float(plan.pushes[0].norm(dim=1).mean())
    return _pushed(forecast.honest, plan.pushes[0])


def _slopes(
    forecast: Forecast, form: Form, template: Updates, pushes: Tensor, rng: np.random.Generator
) -> Tensor:
    view, path = forecast.view, []
    places = {client: at for at, client in enumerate(template.ids.tolist())}
    honest_places, own_places = (
        torch.tensor([places[client] for client in ids], device=pushes.device)
        for ids in (view.honest_ids, view.ids)
    )

    def updates_at(later: int, weights: Tensor) -> Updates:
        path.append(weights)
        honest = forecast.honest_at(later, weights, rng)
        deltas = template.deltas.index_copy(0, honest_places, honest)
        deltas = deltas.index_copy(0, own_places, _pushed(honest, pushes[later]))
        return replace(template, deltas=deltas)

    understudy = view.understudy.fork(int(rng.integers(1, 1 << 62)))
    judged = [understudy.unroll(forecast.rounds, updates_at, Tracing())]
    if form.judges_earlier and view.understudy.rounds_left >= forecast.rounds:
        judged += path[_JUDGED_EVERY::_JUDGED_EVERY]
    harms = [forecast.harm(weights, form) for weights in judged]
    return torch.autograd.grad(harms, pushes)[0]


def _pushed(honest: Tensor, pushes: Tensor) -> Tensor:
    return honest.mean(dim=0) + spread_of(honest) * pushes
