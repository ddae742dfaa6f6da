"""A 3x3 convolution with 16 multiplications for every 2x2 outputs, in place of 36.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016: F(2x2, 3x3).
"""

import numpy as np

from byzlab.kernels.convolution import store_square
from byzlab.kernels.jit import inlined, kernel
from byzlab.kernels.layers import LANES, PAIR, TILE, Layer
from byzlab.kernels.products import mix_rows
from byzlab.kernels.simd import Pointer, Vector, address, fma, load, shift, store, zeros
from byzlab.kernels.tables import gather

_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_FILTER_TRANSFORM = np.kron(_G, _G)


@kernel
def convolve_by_winograd(
    layer: Layer, tables: Pointer, weights: Pointer, arena: Pointer, batch: int, scratch: Pointer
) -> None:
    """Four squares of the output at a time. It has no odd edge."""
    given, depth, pixel, blocks = layer.taps // 9, layer.depth, layer.pixel, layer.block_table
    filters = shift(scratch, (layer.taps + 1) * depth)
    patches = shift(filters, 16 * given * depth)
    products = shift(patches, 64 * pixel)
    gather(weights, shift(tables, layer.forward_table), (layer.taps + 1) * depth, scratch)
    channel = block = 0
    while channel < depth:
        width, nine = tables[blocks + block], np.int64(9)
        taps, size = shift(scratch, channel * (layer.taps + 1) + width), given * width
        transform, out = address(_FILTER_TRANSFORM), shift(filters, 16 * given * channel)
        mix_rows(transform, (nine, np.int64(1)), taps, nine, size, size, out, nine + 7, products)
        channel, block = channel + width, block + 1

    across = layer.width if layer.pooled else layer.width // 2
    squares = across * (layer.height if layer.pooled else layer.height // 2)
    for sample in range(batch):
        image = shift(arena, layer.source * batch + sample * layer.inputs)
        out = shift(arena, layer.target * batch + sample * layer.outputs)
        winners = shift(arena, layer.winners * batch + sample * layer.outputs)
        for first in range(0, squares, 4):
            for square in range(4):
                y, x = divmod(min(first + square, squares - 1), across)
                corner = shift(image, 2 * (y * layer.row + x * pixel))
                _transform_patch(corner, layer.row, pixel, shift(patches, 16 * square * pixel))
            channel = block = 0
            while channel < depth:
                width, own = tables[blocks + block], shift(filters, 16 * given * channel)
                into = shift(products, channel)
                if width == TILE:
                    _multiply(layer, patches, own, width, into, zeros(TILE))
                elif width == PAIR:
                    _multiply(layer, patches, own, width, into, zeros(PAIR))
                else:
                    _multiply(layer, patches, own, width, into, zeros(LANES))
                for lane in range(0, width, LANES):
                    bias = load(scratch, channel * (layer.taps + 1) + lane, zeros(LANES))
                    for square in range(min(4, squares - first)):
                        y, x = divmod(first + square, across)
                        values = _outputs(shift(into, 16 * square * depth + lane), depth, bias)
                        places = shift(out, channel + lane), shift(winners, channel + lane)
                        store_square(layer, (2 * y, 2 * x, 1, 1), values, places)
                channel, block = channel + width, block + 1


@kernel
def _transform_patch(corner: Pointer, row: int, pixel: int, out: Pointer) -> None:
    for channel in range(0, pixel, LANES):
        for y in range(4):
            first, second = (
                shift(corner, (0, 1, 2, 1)[y] * row),
                shift(corner, (2, 2, 1, 3)[y] * row),
            )
            sign, like = 1.0 if y == 1 else -1.0, zeros(LANES)
            at0, at1, at2, at3 = channel, channel + pixel, channel + 2 * pixel, channel + 3 * pixel
            d0 = fma(sign, load(second, at0, like), load(first, at0, like))
            d1 = fma(sign, load(second, at1, like), load(first, at1, like))
            d2 = fma(sign, load(second, at2, like), load(first, at2, like))
            d3 = fma(sign, load(second, at3, like), load(first, at3, like))
            line = shift(out, 4 * y * pixel)
            store(line, at0, fma(-1.0, d2, d0))
            store(line, at1, fma(1.0, d2, d1))
            store(line, at2, fma(-1.0, d1, d2))
            store(line, at3, fma(-1.0, d3, d1))


@kernel
def _multiply(
    layer: Layer, patches: Pointer, filters: Pointer, width: int, out: Pointer, zero: Vector
) -> None:
    given, pixel, depth = layer.taps // 9, layer.pixel, layer.depth
    for position in range(16):
        a = b = c = d = zero
        for channel in range(given):
            factors = load(filters, (position * given + channel) * width, zero)
            values = shift(patches, position * pixel + channel)
            a, b = fma(values[0], factors, a), fma(values[16 * pixel], factors, b)
            c, d = fma(values[32 * pixel], factors, c), fma(values[48 * pixel], factors, d)
        store(out, position * depth, a)
        store(out, (16 + position) * depth, b)
        store(out, (32 + position) * depth, c)
        store(out, (48 + position) * depth, d)


@inlined
def _outputs(products: Pointer, depth: int, bias: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    a = b = c = d = bias
    for y in range(4):
        line = shift(products, 4 * y * depth)
        m1, m2 = load(line, depth, bias), load(line, 2 * depth, bias)
        left = fma(1.0, load(line, 0, bias), fma(1.0, m2, m1))
        right = fma(-1.0, load(line, 3 * depth, bias), fma(-1.0, m2, m1))
        if y < 3:
            a, b = fma(1.0, left, a), fma(1.0, right, b)
        if y > 0:
            sign = 1.0 if y == 1 else -1.0
            c, d = fma(sign, left, c), fma(sign, right, d)
    return a, b, c, d
