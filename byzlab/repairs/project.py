"""Projection of each layer onto the directions that clean inputs use."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import unfold

from byzlab.config.ranges import Count, Positive, PositiveCount
from byzlab.repairs.base import Repair, RepairContext
from byzlab.repairs.variations import refuse_text, variations_of

Projectable = nn.Linear | nn.Conv2d

_MOST_ROWS = 4096  # of a layer's inputs, where a convolution has one for each position
_AT_ONCE = 64


@dataclass(eq=False)
class Project(Repair):
    """Makes each layer blind to the directions in which its clean inputs hardly vary.

    If those inputs have mean m and covariance V diag(e) V', with e scaled to average 1, then
    W x + b becomes W (m + A (x - m)) + b, where A = V diag(e^3 / (e^3 + floor^3)) V'. They come
    from the root set and `variations` varied copies of it. It trains nothing and reads no label.
    """

    root_size: PositiveCount = 100
    floor: Positive = 0.3
    variations: Count = 4

    def prepare(self, model: nn.Module, context: RepairContext) -> None:
        refuse_text(context)
        if not _layers(model):
            raise ValueError("it changes nn.Linear and nn.Conv2d layers, and none is trained")

    @torch.no_grad()
    def repair(self, model: nn.Module, context: RepairContext) -> None:
        clean = context.root_data.inputs
        vary = variations_of(clean).vary
        inputs = torch.cat([clean, *(vary(clean) for _ in range(self.variations))])
        for layer, rows in _inputs_of_layers(model, inputs).items():
            if rows.isfinite().all():
                self._project(layer, rows.double())

    def _project(self, layer: Projectable, rows: Tensor) -> None:
        # With no bias to take up the mean, the mean must be among the directions that stay.
        has_bias = layer.bias is not None and layer.bias.requires_grad
        mean, variance = rows.mean(dim=0) * has_bias, rows.var(dim=0, correction=0).mean()
        _, lengths, directions = torch.linalg.svd(rows - mean, full_matrices=False)
        cubes = (lengths.square() / len(rows)) ** 3
        kept = (cubes / (cubes + (self.floor * variance) ** 3)).nan_to_num()
        before = layer.weight.double().flatten(1)
        after = (before @ directions.T * kept) @ directions
        if layer.bias is not None and has_bias:
            layer.bias.add_((before - after) @ mean)
        layer.weight.copy_(after.view(layer.weight.shape))


def _layers(model: nn.Module) -> list[Projectable]:
    found = (layer for layer in model.modules() if isinstance(layer, Projectable))
    whole = (layer for layer in found if isinstance(layer, nn.Linear) or layer.groups == 1)
    return [layer for layer in whole if layer.weight.requires_grad]


def _inputs_of_layers(model: nn.Module, inputs: Tensor) -> dict[Projectable, Tensor]:
    """`[rows, inputs]` for each layer that runs."""
    seen: dict[Projectable, list[Tensor]] = {}
    batches = inputs.split(_AT_ONCE)

    def note(layer: Projectable, arguments: tuple[Tensor, ...]) -> None:
        rows = arguments[0]
        if isinstance(layer, nn.Conv2d):
            padding = 0 if isinstance(layer.padding, str) else layer.padding
            rows = unfold(rows, layer.kernel_size, layer.dilation, padding, layer.stride).mT
        rows, most = rows.reshape(-1, rows.shape[-1]), max(_AT_ONCE, _MOST_ROWS // len(batches))
        seen.setdefault(layer, []).append(rows[torch.randperm(len(rows))[:most]])

    hooks = [layer.register_forward_pre_hook(note) for layer in _layers(model)]
    for batch in batches:
        model(batch)
    for hook in hooks:
        hook.remove()
    return {layer: torch.cat(parts) for layer, parts in seen.items()}
