"""Projection of each layer onto the directions that clean inputs use."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from byzlab.config.ranges import Count, Positive, PositiveCount
from byzlab.repairs.base import Repair, RepairContext
from byzlab.repairs.variations import refuse_text, variations_of

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d
Projectable = nn.Linear | Convolution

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
        if not (layers := _layers(model)):
            raise ValueError("it changes torch's linear and convolutional layers, and finds none")
        for name, layer in layers.items():
            if not isinstance(layer.weight, nn.Parameter):
                raise ValueError(f"it can't set {name}.weight, which other parameters compute")

    @torch.no_grad()
    def repair(self, model: nn.Module, context: RepairContext) -> None:
        clean = context.root_data.inputs
        vary = variations_of(clean).vary
        inputs = torch.cat([clean, *(vary(clean) for _ in range(self.variations))])
        for layer, rows in _inputs_of_layers(model, inputs).items():
            if rows.isfinite().all():
                self._project(layer, rows.double())

    def _project(self, layer: Projectable, rows: Tensor) -> None:
        """Each group of a convolution's channels is a layer of its own."""
        groups = 1 if isinstance(layer, nn.Linear) else layer.groups
        rows = rows.unflatten(1, (groups, -1)).transpose(0, 1)
        # With no bias to take up the mean, the mean must be among the directions that stay.
        has_bias = layer.bias is not None and layer.bias.requires_grad
        mean = rows.mean(dim=1, keepdim=True) * has_bias
        variance = rows.var(dim=1, correction=0).mean(dim=1, keepdim=True)
        _, lengths, directions = torch.linalg.svd(rows - mean, full_matrices=False)
        cubes = (lengths.square() / rows.shape[1]) ** 3
        kept = (cubes / (cubes + (self.floor * variance) ** 3)).nan_to_num()
        before = layer.weight.double().flatten(1).unflatten(0, (groups, -1))
        after = (before @ directions.mT * kept[:, None]) @ directions
        if layer.bias is not None and has_bias:
            layer.bias.add_(((before - after) @ mean.mT).flatten())
        layer.weight.copy_(after.view(layer.weight.shape))


def _layers(model: nn.Module) -> dict[str, Projectable]:
    """Those whose weights are trained."""
    return {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, Projectable)
        and any(p.requires_grad for own, p in layer.named_parameters() if own != "bias")
    }


def _patches(layer: Convolution, inputs: Tensor) -> Tensor:
    """`[samples, *positions, inputs]`: what a filter meets, in the order of its weights."""
    spans = [d * (k - 1) for k, d in zip(layer.kernel_size, layer.dilation, strict=True)]
    if isinstance(layer.padding, str):
        borders = spans if layer.padding == "same" else [0] * len(spans)
    else:
        borders = [2 * side for side in layer.padding]
    sides = [side for both in reversed(borders) for side in (both // 2, both - both // 2)]
    inputs = pad(inputs, sides, layer.padding_mode.replace("zeros", "constant"))
    for axis, span in enumerate(spans):
        inputs = inputs.unfold(2 + axis, span + 1, layer.stride[axis])[..., :: layer.dilation[axis]]
    return inputs.movedim(1, 1 + len(spans)).flatten(1 + len(spans))


def _inputs_of_layers(model: nn.Module, inputs: Tensor) -> dict[Projectable, Tensor]:
    """`[rows, inputs]` for each layer that runs."""
    seen: dict[Projectable, list[Tensor]] = {}
    batches = inputs.split(_AT_ONCE)

    def note(layer: Projectable, arguments: tuple[Tensor, ...]) -> None:
        rows = arguments[0] if isinstance(layer, nn.Linear) else _patches(layer, arguments[0])
        rows, most = rows.reshape(-1, rows.shape[-1]), max(_AT_ONCE, _MOST_ROWS // len(batches))
        seen.setdefault(layer, []).append(rows[torch.randperm(len(rows))[:most]])

    hooks = [layer.register_forward_pre_hook(note) for layer in _layers(model).values()]
    for batch in batches:
        model(batch)
    for hook in hooks:
        hook.remove()
    return {layer: torch.cat(parts) for layer, parts in seen.items()}
