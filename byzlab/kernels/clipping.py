"""The sum of a batch's gradients, with each sample's clipped on its own."""

import numpy as np

from byzlab.kernels.jit import entry, kernel
from byzlab.kernels.layers import LANES
from byzlab.kernels.passes import backward, forward
from byzlab.kernels.simd import Pointer, address, fma, load, sums, zeros

_STRETCH = 64 * LANES  # Squares are added up in float64 after so many.


@entry
def add_clipped(
    layers: np.ndarray,
    tables: np.ndarray,
    weights: np.ndarray,
    data: tuple[np.ndarray, np.ndarray],
    samples: np.ndarray,
    keys: np.ndarray,
    arena: np.ndarray,
    scratch: np.ndarray,
    indices: np.ndarray | None,
    slopes: np.ndarray,
    gradient: np.ndarray,
    bound: float,
    total: np.ndarray,
) -> None:
    """`keys` has a row for each sample. One whose gradient is not finite adds nothing."""
    inputs, labels = data
    for at in range(len(samples)):
        one, own = samples[at : at + 1], keys[at]
        forward(layers, tables, weights, inputs, one, own, arena, scratch, indices)
        backward(
            layers, tables, weights, labels, one, own, arena, scratch, indices, slopes, gradient
        )
        norm = np.sqrt(_squared_norm(address(gradient), len(gradient)))
        if np.isfinite(norm):
            scale = np.float32(bound / max(norm, bound))
            for position in range(len(total)):
                total[position] += scale * gradient[position]


@kernel
def _squared_norm(values: Pointer, count: int) -> float:
    total, whole = 0.0, count - count % _STRETCH
    for start in range(0, whole, _STRETCH):
        squares = zeros(LANES)
        for at in range(start, start + _STRETCH, LANES):
            register = load(values, at, squares)
            squares = fma(register, register, squares)
        total += sums(squares)[0]
    for at in range(whole, count):
        total += values[at] * values[at]
    return total
