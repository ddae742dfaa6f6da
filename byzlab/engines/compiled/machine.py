"""The memory that one thread runs a program in. The kernels check no bounds, so this does."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from byzlab.core.tasks import Batch
from byzlab.engines.compiled.program import Program
from byzlab.errors import InputError
from byzlab.kernels.layers import CONVOLUTION, LINEAR, TILE, mixing_scratch
from byzlab.objectives.classification import check_labels

_NONE = np.zeros(0, np.int64)


class Machine:
    """Without a `loss` for each sample, it takes the kernels' own cross-entropy."""

    def __init__(
        self, program: Program, loss: Callable[[Tensor, Tensor], Tensor] | None = None
    ) -> None:
        from byzlab.kernels import passes

        self._program, self._passes, self.loss = program, passes, loss
        self._classes = int(program.layers[-1]["outputs"])
        is_convolutional = CONVOLUTION in program.layers["kind"]
        self._indices = np.zeros(program.scratch, np.int32) if is_convolutional else None
        self._capacity = -1

    def logits(self, weights: Tensor, inputs: Tensor) -> Tensor:
        batch = len(inputs)
        self._forward(as_array(weights), self.rows(inputs), np.arange(batch), _NONE)
        return self._last(self._arena, batch).clone()

    def differentiate(
        self,
        weights: np.ndarray,
        data: tuple[np.ndarray, np.ndarray],
        samples: np.ndarray,
        keys: np.ndarray,
        gradient: np.ndarray,
    ) -> float:
        """Fill `gradient` for these samples of the checked `data`, and return their mean loss."""
        inputs, labels = data
        self._forward(weights, inputs, samples, keys)
        if self.loss is None:
            return self._backward(weights, labels, samples, keys, gradient)
        with torch.enable_grad():
            outputs = self._last(self._arena, len(samples)).clone().requires_grad_()
            loss = self.loss(outputs, torch.from_numpy(labels[samples])).mean()
            self._last(self._slopes, len(samples)).copy_(torch.autograd.grad(loss, outputs)[0])
        self._backward(weights, _NONE, samples, keys, gradient)
        return loss.item()

    def input_slopes(self, batch: int) -> Tensor:
        """After `differentiate`, under a program that is `reaching_inputs`."""
        shape = self._program.input_shape
        return (
            torch.from_numpy(self._slopes[: batch * math.prod(shape)]).view(batch, *shape).clone()
        )

    def add_clipped(
        self, weights: Tensor, batch: Batch, keys: np.ndarray, bound: float, total: Tensor
    ) -> None:
        """Add each sample's gradient of the cross-entropy, cut down to a length of `bound`."""
        from byzlab.kernels.clipping import add_clipped

        self._make_room(flat := as_array(weights), 1)
        given = flat, self.checked(*batch), np.arange(len(keys)), keys
        memory = self._arena, self._scratch, self._indices, self._slopes, floats(len(flat))
        add_clipped(
            self._program.layers, self._program.tables, *given, *memory, bound, total.numpy()
        )

    def checked(self, inputs: Tensor, labels: Tensor) -> tuple[np.ndarray, np.ndarray]:
        if self.loss is not None:
            return self.rows(inputs), as_array(labels)
        check_labels(labels, len(inputs), self._classes)
        return self.rows(inputs), as_array(labels.long())

    def rows(self, inputs: Tensor) -> np.ndarray:
        if (shape := tuple(inputs.shape[1:])) != self._program.input_shape:
            wanted = list(self._program.input_shape)
            raise InputError(f"the model takes inputs of shape {wanted}, not {list(shape)}")
        return as_array(inputs.float().flatten(1))

    def _last(self, memory: np.ndarray, batch: int) -> Tensor:
        start = self._program.layers[-1]["target"] * batch
        values = torch.from_numpy(memory[start : start + batch * self._classes])
        return values.view(batch, self._classes)

    def _forward(
        self, weights: np.ndarray, inputs: np.ndarray, samples: np.ndarray, keys: np.ndarray
    ) -> None:
        self._make_room(weights, len(samples))
        program, memory = self._program, (self._arena, self._scratch, self._indices)
        self._passes.forward(
            program.layers, program.tables, weights, inputs, samples, keys, *memory
        )

    def _backward(
        self,
        weights: np.ndarray,
        labels: np.ndarray,
        samples: np.ndarray,
        keys: np.ndarray,
        gradient: np.ndarray,
    ) -> float:
        program, memory = self._program, (self._arena, self._scratch, self._indices, self._slopes)
        loss: float = self._passes.backward(
            program.layers, program.tables, weights, labels, samples, keys, *memory, gradient
        )
        return loss

    def _make_room(self, weights: np.ndarray, batch: int) -> None:
        program = self._program
        if weights.shape != (program.weights,) or weights.dtype != np.float32:
            found = f"{weights.size} of {weights.dtype}"
            raise InputError(f"the model takes {program.weights} float32 weights, not {found}")
        if batch > self._capacity:
            self._capacity = batch
            size = program.arena * batch + TILE  # A patch's last piece can overshoot.
            self._arena, self._slopes = floats(size), floats(size)
            widths = program.layers["outputs"][program.layers["kind"] == LINEAR]
            sides = batch, int(widths.max(initial=0))
            mixing = mixing_scratch(*sides), mixing_scratch(*sides[::-1])
            self._scratch = floats(max(program.scratch, *mixing))


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def floats(count: int) -> np.ndarray:
    """Uninitialised, and on a cache line's boundary, as NumPy's own arrays are not."""
    return torch.empty(count, dtype=torch.float32).numpy()
