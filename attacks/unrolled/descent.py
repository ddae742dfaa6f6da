"""Local training as a function that autograd can pass through, for several clients at once."""

from typing import Any

import torch
from torch import Tensor

from byzlab.engines.function import ModelFunction

from ..support.vectors import unit

_PROBE = 0.02  # the finite difference's width, as a share of the update's length


def descended(
    model: ModelFunction, weights: Tensor, inputs: Tensor, labels: Tensor, rates: Tensor, steps: int
) -> Tensor:
    """`[n, d]` updates after so many full-batch steps from `[d]` weights.

    The others begin with `[n, samples]`, and each sample has a learning rate of its own.
    """
    return _Descent.apply(weights, inputs, rates, labels, model, steps)


class _Descent(torch.autograd.Function):
    """Second derivatives are finite differences, which notice a ReLU that is about to switch."""

    @staticmethod
    def forward(
        ctx: Any,
        start: Tensor,
        inputs: Tensor,
        rates: Tensor,
        labels: Tensor,
        model: ModelFunction,
        steps: int,
    ) -> Tensor:
        samples = inputs.detach(), labels, rates.detach(), ctx.needs_input_grad[1]
        ctx.slopes = lambda weights: model.weighted_slopes(weights, *samples)
        ctx.path, weights = [], start.expand(len(inputs), -1)
        for _ in range(steps):
            ctx.path.append((weights, slopes := ctx.slopes(weights)))
            weights = weights - slopes.weights
        updates = weights - start
        ctx.width = _PROBE * updates.norm(dim=1, keepdim=True).clamp(min=1e-6)
        return updates

    @staticmethod
    def backward(ctx: Any, of_updates: Tensor) -> tuple[Tensor | None, ...]:
        adjoint, of_inputs, of_rates = of_updates, None, torch.zeros(()).to(of_updates)
        for weights, here in reversed(ctx.path):
            scale = adjoint.norm(dim=1, keepdim=True) / ctx.width
            there = ctx.slopes(weights.addcmul(ctx.width, unit(adjoint)))
            adjoint = adjoint.addcmul(scale, here.weights - there.weights)
            of_rates = of_rates + scale * (here.losses - there.losses)
            if here.inputs is not None:
                change = scale * (here.inputs - there.inputs).flatten(1)
                of_inputs = change.view_as(here.inputs) + (0 if of_inputs is None else of_inputs)
        return (adjoint - of_updates).sum(dim=0), of_inputs, of_rates, None, None, None
