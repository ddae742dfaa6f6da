"""Work on the columns `start:stop` of a contiguous `[n, d]` matrix."""

from functools import cache

import numpy as np

from byzlab.kernels.jit import entry
from byzlab.kernels.layers import CACHE_LINE, TILE, mixing_scratch
from byzlab.kernels.products import add_row_products
from byzlab.kernels.simd import address, fma, load, ordered, shift, store, zeros
from byzlab.kernels.sparse import mix_skipping_zeros
from byzlab.kernels.tiles import copy_tile, store_first


def upper_products(matrix: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The rows' inner products, added up in float64. Only the upper triangle is complete."""
    products = np.zeros((len(matrix), len(matrix)))
    _add_products(matrix, start, stop, products)
    return products


def mix(factors: np.ndarray, matrix: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """`out = factors @ matrix`"""
    if factors.shape != (len(out), len(matrix)):
        raise ValueError(f"factors of shape {factors.shape} can't mix {len(matrix)} rows")
    _mix(factors, matrix, start, stop, out, _floats(mixing_scratch(len(matrix), len(out))))


def mean_of_ranks(
    matrix: np.ndarray, rows: np.ndarray, ranks: range, out: np.ndarray, start: int, stop: int
) -> None:
    """Each column's mean over the values that have these ranks among these rows, without NaN."""
    if not 0 <= ranks.start < ranks.stop <= len(rows):
        raise ValueError(f"{len(rows)} rows have no ranks in {ranks}")
    network, scratch = _sorting_network(len(rows)), _floats(len(rows) * TILE)
    _mean_of_ranks(matrix, rows, network, ranks.start, ranks.stop, start, stop, out, scratch)


@entry
def moments(matrix: np.ndarray, rows: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """`out[0]` gets the mean of these rows, and `out[1]` their sample deviation."""
    width = matrix.shape[1]
    for first in range(start, stop, 512):  # The second pass finds its values in the cache.
        count = min(512, stop - first)
        means, squares = shift(address(out), first), shift(address(out), width + first)
        for at in range(count):
            means[at] = squares[at] = 0
        for row in rows:
            values = shift(address(matrix), row * width + first)
            for at in range(count):
                means[at] += values[at]
        for at in range(count):
            means[at] /= np.float32(len(rows))
        for row in rows:
            values = shift(address(matrix), row * width + first)
            for at in range(count):
                squares[at] += (values[at] - means[at]) * (values[at] - means[at])
        for at in range(count):
            squares[at] = np.sqrt(squares[at] / np.float32(max(1, len(rows) - 1)))


@entry
def _add_products(matrix: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    (n, width), rows = matrix.shape, shift(address(matrix), start)
    add_row_products(rows, n, rows, n, stop - start, width, address(out), True)


@entry
def _mix(
    factors: np.ndarray,
    matrix: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    (n, width), rows = matrix.shape, shift(address(matrix), start)
    steps, mixed = (n, np.int64(1)), shift(address(out), start)
    mix_skipping_zeros(
        address(factors), steps, rows, n, width, stop - start, mixed, len(out), address(scratch)
    )


@entry
def _mean_of_ranks(
    matrix: np.ndarray,
    rows: np.ndarray,
    network: np.ndarray,
    low: int,
    high: int,
    start: int,
    stop: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    tiles, zero, share = address(scratch), zeros(TILE), np.float32(1 / (high - low))
    pairs = address(network)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        for k in range(len(rows)):
            row = shift(address(matrix), rows[k] * matrix.shape[1] + first)
            copy_tile(row, count, shift(tiles, k * TILE))
        for pair in range(len(network)):
            i, j = pairs[2 * pair], pairs[2 * pair + 1]
            lesser, greater = ordered(load(tiles, i, zero), load(tiles, j, zero))
            store(tiles, i, lesser)
            store(tiles, j, greater)
        total = zero
        for rank in range(low, high):
            total = fma(share, load(tiles, rank * TILE, zero), total)
        store_first(shift(address(out), first), total, count, tiles)


@cache
def _sorting_network(n: int) -> np.ndarray:
    """The offsets of the tiles to compare, by Batcher's merge exchange (Knuth, 5.2.2, M)."""
    pairs, top = [], 1 << max(0, (n - 1).bit_length() - 1)
    p = top
    while p:
        q, r, distance = top, 0, p
        while distance:
            pairs += [(i, i + distance) for i in range(n - distance) if i & p == r]
            distance, q, r = q - p, q // 2, p
        p //= 2
    return np.array(pairs, np.int32).reshape(-1, 2) * TILE


def _floats(count: int) -> np.ndarray:
    memory = np.empty(count + CACHE_LINE, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :]  # A register split over two lines loads slowly.
