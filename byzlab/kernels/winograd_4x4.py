"""A 3x3 convolution and its gradients, with 36 multiplications for 4x4 outputs in place of 144.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016: F(4x4, 3x3). A tile
of outputs is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, for a filter g and a patch d, summed over the channels.
Images are [samples, pixels, channels] and filters [outputs, 9, inputs], with channels in sixteens.
"""

import numpy as np
from numpy.polynomial import polynomial

from byzlab.kernels.jit import entry, inlined, kernel
from byzlab.kernels.layers import CACHE_LINE, LANES, PAIR
from byzlab.kernels.simd import (
    Pointer,
    Vector,
    address,
    fma,
    load,
    prefetch,
    shift,
    store,
    transform_by,
    zeros,
)

# These round several times less than the paper's 0, ±1 and ±2.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
_OTHERS = [np.delete(_POINTS, at) for at in range(5)]
_BT = np.array(
    [[*polynomial.polyfromroots(others), 0] for others in _OTHERS]
    + [polynomial.polyfromroots(_POINTS)]
)
_A, _G = (np.vstack([polynomial.polyvander(_POINTS, n), np.eye(n + 1)[n]]) for n in (3, 2))
_G[:5] /= (_POINTS[:, None] - _OTHERS).prod(axis=1, keepdims=True)

_from_patch, _from_filter, _from_tile = map(transform_by, (_BT, _G, _A))
_to_filter, _to_tile = map(transform_by, (_G.T, _A.T))

_BLOCK, _TILES = 128, 16  # so many output channels and tiles at a time
_ROWS = 8  # of a product, in registers


def scratch_size(channels: int) -> int:
    """In floats, for so many input channels."""
    products = _BLOCK * channels + _TILES * channels + _TILES * _BLOCK
    return 36 * (products + 3 * CACHE_LINE) + 9 * CACHE_LINE * _BLOCK + 2 * CACHE_LINE


@entry
def convolve(
    images: np.ndarray,
    filters: np.ndarray,
    out: np.ndarray,
    patches: np.ndarray,
    tiles: np.ndarray,
    scratch: np.ndarray,
    is_backward: bool,
) -> None:
    """`patches` and `tiles` have each tile's 36 offsets in an image and 16 in its outputs, or -1.

    `is_backward` exchanges the filters' inputs and outputs, and turns their taps by half a turn.
    """
    given, depth, total = images.shape[2], out.shape[2], len(images) * len(tiles)
    zero, spill, packed, (u, u_step), (v, v_step), (m, m_step) = _areas(scratch, given)
    for block in range(0, depth, _BLOCK):
        width = min(_BLOCK, depth - block)
        if is_backward:
            for channel in range(given):
                last = shift(address(filters), (9 * channel + 8) * depth + block)
                for lane in range(0, width, LANES):
                    into = shift(u, channel * width + lane)
                    _from_filter(shift(last, lane), -depth, into, u_step, zero)
        else:
            own = shift(address(filters), 9 * block * given)
            _from_filters_across(own, given, width, packed, u, u_step)
        for first in range(0, total, _TILES):
            count = min(_TILES, total - first)
            _from_patches(images, patches, first, count, (v, v_step), zero)
            for at in range(36):
                _fetch(images, total, first + _TILES, at)
                _fetch(out, total, first, at)
                left, right = shift(v, at * v_step), shift(u, at * u_step)
                _multiply(left, (given, 1), right, (count, given, width), shift(m, at * m_step), 0)
            for tile in range(count):
                image, places = _locate(out, tiles, first + tile)
                for lane in range(0, width, LANES):
                    into = shift(image, block + lane)
                    _to_tile(shift(m, tile * width + lane), m_step, into, places, spill)


@entry
def filter_gradient(
    images: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
    patches: np.ndarray,
    tiles: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`slopes` is the gradient of what `convolve` wrote."""
    given, depth, total = images.shape[2], slopes.shape[2], len(images) * len(tiles)
    zero, _, _, (u, u_step), (v, v_step), (m, m_step) = _areas(scratch, given)
    for block in range(0, depth, _BLOCK):
        width = min(_BLOCK, depth - block)
        for first in range(0, total, _TILES):
            count = min(_TILES, total - first)
            _from_patches(images, patches, first, count, (v, v_step), zero)
            for tile in range(count):
                image, places = _locate(slopes, tiles, first + tile)
                for lane in range(0, width, LANES):
                    source = shift(image, block + lane)
                    _from_tile(source, places, shift(m, tile * width + lane), m_step, zero)
            for at in range(36):
                _fetch(images, total, first + _TILES, at)
                _fetch(slopes, total, first + _TILES, at)
                left, right = shift(m, at * m_step), shift(v, at * v_step)
                sizes = width, count, given
                _multiply(left, (1, width), right, sizes, shift(u, at * u_step), first)
        for row in range(width):
            for lane in range(0, given, LANES):
                into = shift(address(out), 9 * (block + row) * given + lane)
                _to_filter(shift(u, row * given + lane), u_step, into, given, zero)


@kernel
def _areas(scratch: np.ndarray, given: int) -> tuple[Pointer, ...]:
    """Padding, a place for unwanted outputs, packed filters, and three stacks of 36 matrices.

    Those are a line further apart than their size, or they would evict each other from the cache.
    """
    zero = address(scratch)
    store(zero, 0, zeros(LANES))
    u_step, v_step = _BLOCK * given + CACHE_LINE, _TILES * given + CACHE_LINE
    packed = shift(zero, 2 * CACHE_LINE)
    u = shift(packed, 9 * CACHE_LINE * _BLOCK)
    v = shift(u, 36 * u_step)
    m = shift(v, 36 * v_step), _TILES * _BLOCK + CACHE_LINE
    return zero, shift(zero, CACHE_LINE), packed, (u, u_step), (v, v_step), m


@kernel
def _fetch(images: np.ndarray, tiles: int, first: int, part: int) -> None:
    """Ask for a 36th of the next tiles' pixels, whose order of use the CPU can't foresee."""
    each = images.size // tiles
    share = _TILES * each // 36
    start = first * each + part * share
    for at in range(start, min(start + share, images.size), CACHE_LINE):
        prefetch(address(images), at)


@kernel
def _from_filters_across(
    filters: Pointer, given: int, width: int, packed: Pointer, out: Pointer, step: int
) -> None:
    """With a register's lanes across the filters, whose own are across their inputs."""
    for first in range(0, given, LANES):
        for tap in range(9):
            for row in range(width):
                source = shift(filters, (9 * row + tap) * given + first)
                target = shift(packed, tap * _BLOCK + row)
                for channel in range(LANES):
                    target[9 * _BLOCK * channel] = source[channel]
        for channel in range(LANES):
            for lane in range(0, width, LANES):
                into = shift(out, (first + channel) * width + lane)
                _from_filter(shift(packed, 9 * _BLOCK * channel + lane), _BLOCK, into, step, packed)


@kernel
def _from_patches(
    images: np.ndarray,
    patches: np.ndarray,
    first: int,
    count: int,
    out: tuple[Pointer, int],
    zero: Pointer,
) -> None:
    given = images.shape[2]
    for tile in range(count):
        image, places = _locate(images, patches, first + tile)
        for lane in range(0, given, LANES):
            _from_patch(
                shift(image, lane), places, shift(out[0], tile * given + lane), out[1], zero
            )


@inlined
def _locate(images: np.ndarray, table: np.ndarray, tile: int) -> tuple[Pointer, Pointer]:
    """The image that a batch's tile lies in, and its row of the table."""
    sample, row = divmod(tile, len(table))
    return address(images[sample]), address(table[row])


@kernel
def _multiply(
    left: Pointer,
    steps: tuple[int, int],
    right: Pointer,
    sizes: tuple[int, int, int],
    out: Pointer,
    adds: int,
) -> None:
    """`[rows, inner] @ [inner, columns]`, with `left` at any strides. Rows round up to eight."""
    if LANES == 16 and sizes[2] % PAIR == 0:  # Only AVX-512 has the registers.
        _multiply_by(left, steps, right, sizes, out, adds, PAIR, zeros(PAIR))
    else:
        _multiply_by(left, steps, right, sizes, out, adds, LANES, zeros(LANES))


@inlined
def _multiply_by(
    left: Pointer,
    steps: tuple[int, int],
    right: Pointer,
    sizes: tuple[int, int, int],
    out: Pointer,
    adds: int,
    width: int,
    zero: Vector,
) -> None:
    (down, along), (rows, inner, n) = steps, sizes
    for column in range(0, n, width):
        for row in range(0, rows, _ROWS):
            into = shift(out, row * n + column)
            a = b = c = d = e = f = g = h = zero
            if adds:
                a, b, c = load(into, 0, zero), load(into, n, zero), load(into, 2 * n, zero)
                d, e, f = load(into, 3 * n, zero), load(into, 4 * n, zero), load(into, 5 * n, zero)
                g, h = load(into, 6 * n, zero), load(into, 7 * n, zero)
            for k in range(inner):
                line, x = load(right, k * n + column, zero), shift(left, row * down + k * along)
                a, b = fma(x[0], line, a), fma(x[down], line, b)
                c, d = fma(x[2 * down], line, c), fma(x[3 * down], line, d)
                e, f = fma(x[4 * down], line, e), fma(x[5 * down], line, f)
                g, h = fma(x[6 * down], line, g), fma(x[7 * down], line, h)
            for at, total in enumerate((a, b, c, d, e, f, g, h)):
                store(into, at * n, total)
