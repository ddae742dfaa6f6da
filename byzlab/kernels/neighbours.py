"""Neighbourhoods whose rows are read where they lie, in a contiguous `[n, d]` table.

Node k's rows are `table[index[k]]`, and its offsets are those less `table[centres[k]]`. Each kernel
takes the columns `start:stop` a stretch at a time, so that nodes find shared rows in the cache.
"""

import numpy as np

from byzlab.kernels.jit import entry
from byzlab.kernels.layers import LANES, aligned_floats
from byzlab.kernels.products import PACKED_STRIDE, STRETCH, add_row_products
from byzlab.kernels.simd import address, fma, load, load_first, shift, sums, zeros


def squared_offsets(
    table: np.ndarray, index: np.ndarray, centres: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """`[k, m]` squared norms, added up in float64."""
    squares = np.zeros(index.shape)
    _add_squares(table, index, centres, start, stop, squares)
    return squares


def offset_products(
    table: np.ndarray, index: np.ndarray, centres: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """`[k, m, m]` inner products, added up in float64."""
    k, m = index.shape
    products = np.zeros((k, m, m))
    _add_products(table, index, centres, start, stop, products, aligned_floats(m * PACKED_STRIDE))
    return products


@entry
def move(
    table: np.ndarray,
    index: np.ndarray,
    centres: np.ndarray,
    shares: np.ndarray,
    takes_signs: bool,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """`out[k]` is the centre, plus these shares of its offsets, or of their signs."""
    width, zero, one = table.shape[1], np.float32(0), np.float32(1)
    for first in range(start, stop, STRETCH):
        count, columns = min(STRETCH, stop - first), shift(address(table), first)
        for k in range(len(index)):
            centre = shift(columns, centres[k] * width)
            total = shift(address(out), k * width + first)
            for at in range(count):
                total[at] = 0
            for j in range(index.shape[1]):
                row, share = shift(columns, index[k, j] * width), shares[k, j]
                if share != 0 and takes_signs:
                    for at in range(count):
                        above = one if row[at] > centre[at] else zero
                        total[at] += share * (-one if row[at] < centre[at] else above)
                elif share != 0:
                    for at in range(count):
                        total[at] += share * (row[at] - centre[at])
            for at in range(count):
                total[at] += centre[at]


@entry
def _add_squares(
    table: np.ndarray,
    index: np.ndarray,
    centres: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    width, zero, minus = table.shape[1], zeros(LANES), np.float32(-1)
    for first in range(start, stop, STRETCH):
        count, columns = min(STRETCH, stop - first), shift(address(table), first)
        whole = count - count % LANES
        for k in range(len(index)):
            centre = shift(columns, centres[k] * width)
            for j in range(index.shape[1]):
                row, rest = shift(columns, index[k, j] * width), count - whole
                last = load_first(centre, (whole,), rest), load_first(row, (whole,), rest)
                offset = fma(minus, last[0], last[1])
                total = fma(offset, offset, zero)
                for at in range(0, whole, LANES):
                    offset = fma(minus, load(centre, at, zero), load(row, at, zero))
                    total = fma(offset, offset, total)
                out[k, j] += sums(total)[0]


@entry
def _add_products(
    table: np.ndarray,
    index: np.ndarray,
    centres: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    m, width, offsets = index.shape[1], table.shape[1], address(scratch)
    for first in range(start, stop, STRETCH):
        count, columns = min(STRETCH, stop - first), shift(address(table), first)
        for k in range(len(index)):
            centre = shift(columns, centres[k] * width)
            for j in range(m):
                row, offset = shift(columns, index[k, j] * width), shift(offsets, j * PACKED_STRIDE)
                for at in range(count):
                    offset[at] = row[at] - centre[at]
            products = shift(address(out), k * m * m)
            add_row_products(offsets, m, offsets, m, count, PACKED_STRIDE, products, True)
    for k in range(len(index)):
        for i in range(m):
            for j in range(i):
                out[k, i, j] = out[k, j, i]
