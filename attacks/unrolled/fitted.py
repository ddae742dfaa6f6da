"""Planning one push through a linear model of the rule, and delivering it as the planner does.

The model is `step = shares @ honest + reach × spread × push`, for a push of length 1.
"""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

from ..base import Forgery, View
from ..planner.delivery import Rehearsed
from ..planner.evolution import Effort
from ..planner.mixtures import Mixtures, median_limits
from ..planner.surrogate import Surrogate
from ..support.rehearsing import rehearsed
from .forecast import Forecast, spread_of
from .forms import Form
from .plan import Plan

_EFFORT = Effort(128, least_gain=1e-3, patience=48)
_RANDOM_EFFORT = _EFFORT._replace(candidates=64, draws=12)
_FIRST_REACH, _LEAST_REACH = 0.2, 0.02
_NOTABLE_CHANCE = 0.1  # of a push's effect, beyond which one draw of a random rule would mislead
_DRAWS_TO_TELL = 4  # If so many agree, the rule is taken to be deterministic.
_RETAINED = 0.5  # of the earlier rounds' evidence
_RIDGE = 0.05  # towards equal shares


def fitted_rows(forecast: Forecast, form: Form, memory: dict[str, Any]) -> Tensor:
    """The caller keeps `memory`."""
    view, honest = forecast.view, forecast.honest
    rule = LinearRule(memory.setdefault("rule", {}), view.honest_ids, honest)
    planned = memory.setdefault("plan", {})
    plan = Plan(planned, view.round, view.zeros()[None], forecast.rounds, form.momentum)
    for rng in forecast.passes(plan.is_new):
        pushes, weights = plan.pushes.requires_grad_(), view.weights
        for later, [push] in enumerate(pushes):
            weights = weights + rule.step(forecast.honest_at(later, weights, rng), push)
        harm = forecast.harm(weights, form)
        plan.turn(torch.autograd.grad(harm, pushes)[0], form.step)
    push, delivery = plan.directions[0, 0], memory.setdefault("delivery", {})
    if not 0 < (distance := rule.reach * spread_of(honest)) < torch.inf:
        return honest.mean(dim=0)  # The model has stopped, or diverged.
    with torch.no_grad():
        gradient = Surrogate(forecast.scene, forecast.own).gradient(view.weights)
        last_step = view.weights - memory.get("weights", view.weights)
        memory["weights"], sent = view.weights, delivery.get("sent", {})
        mixtures = Mixtures(view, forecast.scene.layout, push, gradient, sent, last_step)
        effort = _RANDOM_EFFORT if memory.get("is_random") else _EFFORT
        quiet = median_limits(honest, view.n, push)
        rows = Rehearsed(view, delivery).rows(mixtures, push / distance, effort, quiet)
        if (steps := _steps(view, rows, _RANDOM_EFFORT.draws)) is not None:
            rule.observe(honest, push, steps.mean(dim=0))
            if (steps @ push).std(correction=0) > _NOTABLE_CHANCE * distance:
                memory["is_random"] = True
    view.log["reach"] = rule.reach
    return rows


def _steps(view: View, rows: Tensor, draws: int) -> Tensor | None:
    """The server's step under each of so many random draws; None if the rule fails."""
    forks = (view.understudy.fork(view.round + (draw << 32)) for draw in range(draws))
    tried = (rehearsed(view, Forgery(rows), fork) for fork in forks)
    models = [played.model.weights for played in islice(tried, _DRAWS_TO_TELL) if played]
    if not all(model.equal(models[0]) for model in models):
        models += (played.model.weights for played in tried if played)
    return torch.stack(models) - view.weights if models else None


class LinearRule:
    """Least squares over the recent rounds with these clients. The caller keeps `memory`."""

    def __init__(self, memory: dict[str, Any], ids: list[int], honest: Tensor) -> None:
        self._memory = memory
        if memory.get("ids") != ids:
            total = memory["shares"].sum() if memory else honest.new_ones(())
            memory.setdefault("reach", _FIRST_REACH)
            memory |= {"ids": ids, "shares": (total / len(ids)).repeat(len(ids))}
            memory |= {"products": 0.0, "targets": 0.0}

    @property
    def reach(self) -> float:
        return float(self._memory["reach"])

    def step(self, honest: Tensor, push: Tensor) -> Tensor:
        shares: Tensor = self._memory["shares"]
        return shares @ honest + self.reach * spread_of(honest) * push

    def observe(self, honest: Tensor, push: Tensor, step: Tensor) -> None:
        memory, n = self._memory, len(honest)
        terms = torch.cat([honest, spread_of(honest) * push[None]]).double()
        scale = terms.square().sum(dim=1).mean()
        products = terms @ terms.T / scale + _RETAINED * memory["products"]
        targets = terms @ step.double() / scale + _RETAINED * memory["targets"]
        identity = torch.eye(n + 1).to(products)
        unevenness = torch.block_diag(identity[:n, :n] - 1 / n, 0 * identity[:1, :1])
        penalty = _RIDGE * products.diagonal().median() * unevenness + 1e-9 * identity
        found = torch.linalg.solve_ex(products + penalty, targets).result.to(honest)
        if found.isfinite().all():
            memory |= {"products": products, "targets": targets, "shares": found[:n]}
            memory["reach"] = max(float(found[n]), _LEAST_REACH)
