"""Improving a sequence of pushes by the adjoint method."""

import torch
from torch import Tensor

from ..support.vectors import unit
from .dynamics import Dynamics
from .surrogate import Surrogate

_STEP = 0.35  # by which a unit push moves towards its gradient
_FADING = 0.9
_PROBE = 1.0  # the finite difference's width, as a share of one push


def improved(pushes: Tensor, weights: Tensor, surrogate: Surrogate, dynamics: Dynamics) -> Tensor:
    """One gradient step on the harm at the end of these `[rounds, d]` pushes."""
    path, carried = [], dynamics.carried
    for at, push in enumerate(pushes):
        path.append((weights, gradient := surrogate.gradient(weights)))
        step = carried - dynamics.rate_at(gradient) * gradient + dynamics.reach * push
        step = step + _FADING**at * dynamics.drift
        weights, carried = weights + step, dynamics.momentum * step + dynamics.echo * push

    # The harm's gradients with respect to the weights after a round, and to the next round's step.
    of_weights, of_next = unit(surrogate.harm_gradient(weights)), torch.zeros_like(weights)
    of_pushes = []
    for at, (weights, gradient) in reversed(list(enumerate(path))):
        of_step = of_weights + dynamics.momentum * of_next
        of_pushes.append(dynamics.reach * of_step + dynamics.echo * of_next)
        if at:
            of_weights = of_weights - _response(of_step, weights, gradient, surrogate, dynamics)
            size = of_weights.norm()  # Only directions matter, and unstable dynamics overflow.
            of_weights, of_next = of_weights / size, of_step / size
    return unit(pushes + _STEP * unit(torch.stack(of_pushes[::-1])))


def _response(
    adjoint: Tensor, weights: Tensor, gradient: Tensor, surrogate: Surrogate, dynamics: Dynamics
) -> Tensor:
    """The adjoint times the Jacobian of the descent step.

    The Hessian's product is a central difference about as wide as a push. That needs no second
    derivative of the model, and unlike one it notices a ReLU that is about to switch.
    """
    along = (gradient @ adjoint) / dynamics.softened_square(gradient)
    felt = adjoint - dynamics.normalisation * along * gradient
    width = _PROBE * dynamics.reach
    probe = width * unit(felt)
    ahead, behind = surrogate.gradient(torch.stack([weights + probe, weights - probe]))
    return dynamics.rate_at(gradient) * felt.norm() / (2 * width) * (ahead - behind)
