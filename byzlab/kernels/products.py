"""Matrix products for few rows and many columns, which general BLAS kernels serve poorly."""

from byzlab.kernels.jit import kernel
from byzlab.kernels.layers import CACHE_LINE, LANES, TILE
from byzlab.kernels.simd import Pointer, fma, load, load_first, load_three, shift, sums, zeros
from byzlab.kernels.tiles import copy_tile, store_first

STRETCH = 64 * LANES  # Four rows this long stay in the first-level cache.
PACKED_STRIDE = STRETCH + CACHE_LINE  # Rows a power of two apart would evict each other.


@kernel
def add_row_products(
    left: Pointer,
    lefts: int,
    right: Pointer,
    rights: int,
    length: int,
    stride: int,
    out: Pointer,
    is_upper: bool,
) -> None:
    """`out[i, j] += left[i] . right[j]`, for rows that lie `stride` apart.

    If `is_upper`, only the upper triangle is whole. Past the last row, a tile repeats it.
    """
    for start in range(0, length, STRETCH):
        stop = min(length, start + STRETCH)
        whole = stop - (stop - start) % LANES
        for j in range(0, rights, 4):
            b0, b1 = shift(right, j * stride), shift(right, min(j + 1, rights - 1) * stride)
            b2 = shift(right, min(j + 2, rights - 1) * stride)
            b3 = shift(right, min(j + 3, rights - 1) * stride)
            for i in range(0, min(lefts, j + 4) if is_upper else lefts, 3):
                a0, a1 = i * stride, min(i + 1, lefts - 1) * stride
                a2 = min(i + 2, lefts - 1) * stride
                s0 = s1 = s2 = s3 = zeros(TILE)
                for step in range((whole - start) // LANES):
                    at = start + step * LANES
                    three = load_three(shift(left, at), a0, a1, a2)
                    s0 = fma(load(b0, at, zeros(LANES)), three, s0)
                    s1 = fma(load(b1, at, zeros(LANES)), three, s1)
                    s2 = fma(load(b2, at, zeros(LANES)), three, s2)
                    s3 = fma(load(b3, at, zeros(LANES)), three, s3)
                if whole < stop:
                    three = load_first(shift(left, whole), (a0, a1, a2), stop - whole)
                    s0 = fma(load_first(b0, (whole,), stop - whole), three, s0)
                    s1 = fma(load_first(b1, (whole,), stop - whole), three, s1)
                    s2 = fma(load_first(b2, (whole,), stop - whole), three, s2)
                    s3 = fma(load_first(b3, (whole,), stop - whole), three, s3)
                totals = sums(s0), sums(s1), sums(s2), sums(s3)
                for dj in range(min(4, rights - j)):
                    for di in range(min(3, lefts - i)):
                        out[(i + di) * rights + j + dj] += totals[dj][di]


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
