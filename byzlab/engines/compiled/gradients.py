"""Gradients of a model in evaluation mode, through the kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from byzlab.core.threads import PerThread
from byzlab.engines.compiled.machine import Machine, as_array
from byzlab.engines.compiled.program import Program

Loss = Callable[[Tensor, Tensor], Tensor]

_NO_DROPOUT = np.zeros(0, np.int64)


class KernelGradients:
    """`loss` gives a value for each sample, or one for all. None is the cross-entropy."""

    def __init__(self, program: Program) -> None:
        self._machines = PerThread(lambda: Machine(program))
        self._to_inputs = PerThread(lambda: Machine(program.reaching_inputs()))

    def of_weights(
        self, weights: Tensor, inputs: Tensor, labels: Tensor, loss: Loss | None
    ) -> Tensor:
        return _differentiate(self._machines.mine(), weights, inputs, labels, loss)[1]

    def mean_loss(
        self, weights: Tensor, inputs: Tensor, labels: Tensor, loss: Loss | None
    ) -> Tensor:
        """A scalar that autograd can follow to the inputs."""
        value: Tensor = _OfInputs.apply(inputs, self._to_inputs.mine(), weights, labels, loss)
        return value


class _OfInputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, machine: Machine, *rest: Any) -> Tensor:
        value = _differentiate(machine, rest[0], inputs, *rest[1:])[0]
        context.slopes = machine.input_slopes(len(inputs))
        return torch.tensor(value, dtype=torch.float64)

    @staticmethod
    @once_differentiable
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return context.slopes * slope.float(), None, None, None, None


def _differentiate(
    machine: Machine, weights: Tensor, inputs: Tensor, labels: Tensor, loss: Loss | None
) -> tuple[float, Tensor]:
    machine.loss, gradient = loss, torch.zeros(len(weights), dtype=torch.float32)
    batch = machine.checked(inputs, labels), np.arange(len(inputs)), _NO_DROPOUT
    return machine.differentiate(as_array(weights), *batch, gradient.numpy()), gradient
