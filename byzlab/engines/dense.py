"""Models that are nothing but `Linear` layers and ReLUs, which need neither `vmap` nor a trial."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from byzlab.engines.side_effects import tampering
from byzlab.models.dense import Margin


class Dense(NamedTuple):
    """One `Linear` layer, by the names of its parameters."""

    weight: str
    bias: str | None
    inputs: int
    outputs: int
    relu: bool = False  # one follows it
    is_margin: bool = False  # `Margin` follows it, and ends the model


def leaves(module: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The layers of a `Sequential`, nested or not, in the order that they run in."""
    if type(module) is not nn.Sequential:
        yield name, module
        return
    for key, child in zip(module._modules, module, strict=True):
        yield from leaves(child, f"{name}.{key}" if name else key)


def dense_layers(model: nn.Module, inputs: Tensor) -> tuple[Dense, ...] | None:
    """None unless they are all there is to the model, and they fit these inputs."""
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    dtypes = {inputs.dtype, *(parameter.dtype for parameter in trained.values())}
    if dtypes not in ({torch.float32}, {torch.float64}) or inputs.ndim < 2 or tampering(model):
        return None
    layers: list[Dense] = []
    shape = inputs.shape[1:]
    for name, layer in leaves(model):
        if layers and layers[-1].is_margin:
            return None
        if type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
            shape = torch.Size([shape.numel()])
        elif type(layer) is nn.ReLU and layers:
            layers[-1] = layers[-1]._replace(relu=True)
        elif type(layer) is Margin and layers and layers[-1].outputs == 1:
            layers[-1] = layers[-1]._replace(is_margin=True)
        elif type(layer) is nn.Linear and len(shape) == 1:
            weight, bias = (f"{name}.{part}".lstrip(".") for part in ("weight", "bias"))
            names = [weight] if layer.bias is None else [weight, bias]
            if not set(names) <= trained.keys():  # It is absent, frozen or tied.
                return None
            given, shape = shape[0], trained[weight].shape[:1]
            if [trained[n].shape for n in names] != [(*shape, given), shape][: len(names)]:
                return None
            layers.append(Dense(weight, bias if bias in names else None, given, shape[0]))
        else:
            return None
    is_all = len(trained) == sum(1 + bool(layer.bias) for layer in layers) and not list(
        model.buffers()
    )
    return tuple(layers) if layers and is_all else None


def dense_outputs(
    layers: tuple[Dense, ...], parameters: Mapping[str, Tensor], inputs: Tensor
) -> Tensor:
    values = inputs.flatten(1)
    for layer in layers:
        bias = parameters[layer.bias] if layer.bias else None
        values = nn.functional.linear(values, parameters[layer.weight], bias)
        values = values.relu_() if layer.relu else values
    return nn.functional.pad(values, (1, 0)) if layers[-1].is_margin else values
