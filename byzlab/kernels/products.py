"""Matrix products for few rows and many columns, which general BLAS kernels serve poorly."""

from byzlab.kernels.jit import inlined, kernel
from byzlab.kernels.layers import LANES, TILE
from byzlab.kernels.simd import Pointer, fma, load, load_three, shift, sums, zeros
from byzlab.kernels.tiles import copy_tile, store_first

_STRETCH = 1024  # Four rows this long stay in the first-level cache.


@kernel
def add_row_products(
    left: Pointer,
    lefts: int,
    right: Pointer,
    rights: int,
    length: int,
    stride: int,
    out: Pointer,
    rows: Pointer | None,
) -> None:
    """`out[i, j] += left[i] . right[j]`, for rows that lie `stride` apart.

    With `rows`, both sides are the rows at those positions, and only the upper triangle is whole.
    """
    for start in range(0, length, _STRETCH):
        stop = min(length, start + _STRETCH)
        whole = stop - (stop - start) % LANES
        for j in range(0, rights, 4):
            b0 = shift(right, _position(rows, j, rights) * stride)
            b1 = shift(right, _position(rows, j + 1, rights) * stride)
            b2 = shift(right, _position(rows, j + 2, rights) * stride)
            b3 = shift(right, _position(rows, j + 3, rights) * stride)
            for i in range(0, lefts if rows is None else min(lefts, j + 4), 3):
                a0, a1 = _position(rows, i, lefts) * stride, _position(rows, i + 1, lefts) * stride
                a2 = _position(rows, i + 2, lefts) * stride
                s0 = s1 = s2 = s3 = zeros(TILE)
                for step in range((whole - start) // LANES):
                    at = start + step * LANES
                    three = load_three(shift(left, at), a0, a1, a2)
                    s0 = fma(load(b0, at, zeros(LANES)), three, s0)
                    s1 = fma(load(b1, at, zeros(LANES)), three, s1)
                    s2 = fma(load(b2, at, zeros(LANES)), three, s2)
                    s3 = fma(load(b3, at, zeros(LANES)), three, s3)
                totals = sums(s0), sums(s1), sums(s2), sums(s3)
                for dj in range(min(4, rights - j)):
                    for di in range(min(3, lefts - i)):
                        total = totals[dj][di]
                        a = shift(left, _position(rows, i + di, lefts) * stride)
                        b = shift(right, _position(rows, j + dj, rights) * stride)
                        for at in range(whole, stop):
                            total += a[at] * b[at]
                        out[(i + di) * rights + j + dj] += total


@inlined
def _position(rows: Pointer | None, number: int, count: int) -> int:
    number = min(number, count - 1)  # Past the last row, a tile repeats it.
    return number if rows is None else rows[number]


@kernel
def mix_rows(
    factors: Pointer,
    steps: tuple[int, int],
    rows: Pointer,
    count: int,
    stride: int,
    length: int,
    out: Pointer,
    outs: int,
    scratch: Pointer,
) -> None:
    """`out[i] = sum of factors[i * steps[0] + k * steps[1]] * rows[k]`.

    `scratch` holds `(count + 1) * TILE` floats.
    """
    (by_out, by_row), zero, spill = steps, zeros(TILE), shift(scratch, count * TILE)
    for start in range(0, length, TILE):
        width = min(TILE, length - start)
        for k in range(count):  # Rows far apart would evict each other from the cache.
            copy_tile(shift(rows, k * stride + start), width, shift(scratch, k * TILE))
        for i in range(0, outs, 4):
            i1, i2, i3 = min(i + 1, outs - 1), min(i + 2, outs - 1), min(i + 3, outs - 1)
            s0 = s1 = s2 = s3 = zero
            for k in range(count):
                row, column = load(scratch, k * TILE, zero), shift(factors, k * by_row)
                s0 = fma(column[i * by_out], row, s0)
                s1 = fma(column[i1 * by_out], row, s1)
                s2 = fma(column[i2 * by_out], row, s2)
                s3 = fma(column[i3 * by_out], row, s3)
            store_first(shift(out, i * stride + start), s0, width, spill)
            store_first(shift(out, i1 * stride + start), s1, width, spill)
            store_first(shift(out, i2 * stride + start), s2, width, spill)
            store_first(shift(out, i3 * stride + start), s3, width, spill)
