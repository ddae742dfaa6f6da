"""Training a model on the server, through the compiled kernels if the run uses them."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from byzlab.engines.compiled.machine import Machine, as_array
from byzlab.engines.dropout import dropout_keys, layer_key
from byzlab.repairs.base import RepairContext

Loss = Callable[[Tensor, Tensor], Tensor]  # from outputs and targets to `[samples]`
Several = Annotated[int, Field(ge=2)]  # BatchNorm can't train on one sample.
BatchSize = Annotated[int, Field(ge=2, le=4096)]


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


class Backward:
    """Sets each parameter's `grad` to that of a batch's mean loss, in training mode."""

    def __init__(self, model: nn.Module, loss: Loss, context: RepairContext) -> None:
        self._model, self._loss, self._layout = model, loss, context.model.layout
        self._program = program = context._program
        self._machine = None if program is None else Machine(program, loss)
        self._seed, self._step = int(context.rng.integers(2**63)), 0
        self._parameters = dict(model.named_parameters())
        model.train()
        for name, keys in dropout_keys(model, [self._seed], trainable(model)[0].device).items():
            model.get_buffer(name).copy_(keys[0])

    def __call__(self, inputs: Tensor, targets: Tensor) -> None:
        if self._machine is None or self._program is None:
            self._model.zero_grad()
            self._loss(self._model(inputs), targets).mean().backward()
            return
        weights = self._layout.flatten(self._parameters)
        gradient, data = torch.empty_like(weights), self._machine.checked(inputs, targets)
        layers = range(self._program.dropouts)
        keys = np.array([layer_key(self._seed, layer, self._step) for layer in layers], np.int64)
        samples = np.arange(len(inputs))
        self._machine.differentiate(as_array(weights), data, samples, keys, gradient.numpy())
        for name, part in self._layout.unflatten(gradient).items():
            self._parameters[name].grad = part
        self._step += 1
