"""What stands between a step's gradient and the optimiser, in every engine."""

from collections.abc import Sequence

import torch
from torch import Tensor

from byzlab.config.settings import LocalSettings
from byzlab.core.tasks import Task


def is_corrected(local: LocalSettings, task: Task) -> bool:
    return bool(local.proximal) or local.clip is not None or task.gradient_mask is not None


@torch.no_grad()
def correct(
    local: LocalSettings, tasks: Sequence[Task], weights: Tensor, gradients: Tensor
) -> None:
    """The proximal term, an attack's mask, then clipping, in place on a row for each task."""
    if local.proximal:
        starts = torch.stack([task.start.weights for task in tasks])
        gradients.add_(starts.sub_(weights), alpha=-local.proximal)
    for task, gradient in zip(tasks, gradients, strict=True):
        if task.gradient_mask is not None:
            gradient.mul_(task.gradient_mask)
    if local.clip is not None:
        gradients.mul_((local.clip / (gradients.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1))
