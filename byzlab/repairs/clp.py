"""Channel Lipschitzness based pruning.

Zheng, Tang, Li and Liu, "Data-free Backdoor Removal based on Channel Lipschitzness", ECCV 2022.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import torch
from torch import Tensor, nn

from byzlab.config.ranges import NonNegative
from byzlab.repairs.base import Repair, RepairContext

Weighted = nn.Linear | nn.Conv1d | nn.Conv2d
Norm = nn.BatchNorm1d | nn.BatchNorm2d | nn.GroupNorm


@dataclass(eq=False)
class ChannelLipschitzPruning(Repair):
    """Silences the channels that are most sensitive to their input, and needs no data.

    A channel's bound is the spectral norm of its [inputs, kernel] matrix, times the gain of the
    normalisation that follows. It goes if that is `deviations` above its layer's mean.
    """

    deviations: NonNegative = 3.0

    def prepare(self, model: nn.Module, context: RepairContext) -> None:
        if not list(_hidden_layers(model, context)):
            raise ValueError("it prunes hidden linear or convolutional layers, and none is trained")

    @torch.no_grad()
    def repair(self, model: nn.Module, context: RepairContext) -> None:
        for layer, norm in _hidden_layers(model, context):
            kernels = layer.weight.double().reshape(*layer.weight.shape[:2], -1)
            bounds = torch.linalg.matrix_norm(kernels, ord=2) * _gain(norm)
            is_pruned = bounds > bounds.mean() + self.deviations * bounds.std()
            for parameter in (layer if norm is None else norm).parameters():
                parameter[is_pruned] = 0


def _hidden_layers(
    model: nn.Module, context: RepairContext
) -> Iterator[tuple[Weighted, Norm | None]]:
    """Each with the normalisation that is defined right after it, if that has a scale."""
    leaves = [(name, layer) for name, layer in model.named_modules() if not [*layer.children()]]
    weighted = [f"{name}.weight".lstrip(".") for name, m in leaves if isinstance(m, Weighted)]
    outputs = context.model.output_weights or weighted[-1:]
    for (name, layer), (_, after) in zip_longest(leaves, leaves[1:], fillvalue=("", None)):
        if not isinstance(layer, Weighted) or f"{name}.weight".lstrip(".") in outputs:
            continue
        norm = None
        if isinstance(after, Norm) and after.affine and len(after.weight) == len(layer.weight):
            norm = after
        silenced = (layer if norm is None else norm).parameters()
        if len(layer.weight) > 1 and all(parameter.requires_grad for parameter in silenced):
            yield layer, norm


def _gain(norm: Norm | None) -> Tensor | float:
    if norm is None:
        return 1.0
    if isinstance(norm, nn.GroupNorm) or norm.running_var is None:
        return norm.weight.abs()
    return norm.weight.abs() / (norm.running_var.clamp(min=0) + norm.eps).sqrt()
