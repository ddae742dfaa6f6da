"""What stands between a step's gradient and the optimiser, and follows it, in every engine."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from byzlab.config.settings import LocalSettings
from byzlab.core.tasks import Task
from byzlab.engines.batches import Batches
from byzlab.errors import InputError


def is_corrected(local: LocalSettings, task: Task) -> bool:
    by_settings = local.proximal or local.nonconvex_penalty or local.clip
    return bool(by_settings or task.extra_loss or task.correction) or task.gradient_mask is not None


@torch.no_grad()
def correct(
    local: LocalSettings, clients: Sequence[Batches], weights: Tensor, gradients: Tensor
) -> None:
    """In place, on a row for each client.

    In order: an attack's extra loss, the local algorithm, the penalties, a mask, clipping.
    """
    for batches, at, gradient in zip(clients, weights, gradients, strict=True):
        task = batches.task
        if task.extra_loss is not None:
            with torch.enable_grad(), batches.hook("extra loss"):
                leaf = at.clone().requires_grad_()
                gradient += _slope(task.extra_loss(leaf, batches.latest), leaf)
        if task.correction is not None:
            with batches.hook("correction") if task.correction_draws else nullcontext():
                corrected = task.correction(gradient.clone(), at.clone(), batches.latest)
            gradient.copy_(_vector(corrected, at, "a local algorithm's correct"))
        if local.nonconvex_penalty:
            gradient.add_(nonconvex_slope(at), alpha=local.nonconvex_penalty)
        if local.proximal:
            gradient.add_(task.start.weights - at, alpha=-local.proximal)
        if task.gradient_mask is not None:
            gradient.mul_(task.gradient_mask)
    if local.clip is not None:
        gradients.mul_((local.clip / (gradients.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1))


def nonconvex_slope(weights: Tensor) -> Tensor:
    """Of the sum of w^2 / (1 + w^2)."""
    return 2 * weights / (1 + weights.square()).square()


@torch.no_grad()
def project(batches: Batches, weights: Tensor) -> None:
    """In place, after a step."""
    if (projection := batches.task.projection) is not None:
        with batches.hook("projection"):
            weights.copy_(_vector(projection(weights.clone()), weights, "a projection"))


def _slope(loss: object, weights: Tensor) -> Tensor:
    if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
        raise InputError("extra_loss must return one number, computed by torch from its weights")
    return torch.autograd.grad(loss, weights, materialize_grads=True)[0]


def _vector(given: object, like: Tensor, source: str) -> Tensor:
    if not isinstance(given, Tensor) or given.shape != like.shape:
        found = list(given.shape) if isinstance(given, Tensor) else type(given).__name__
        raise InputError(f"{source} must return a tensor of shape {list(like.shape)}, not {found}")
    return given
