"""Mixing rows by factors that are mostly zero, as a ReLU, dropout or bucketing leaves them."""

from byzlab.kernels.jit import inlined, kernel
from byzlab.kernels.layers import BAND, CACHE_LINE
from byzlab.kernels.products import mix_rows
from byzlab.kernels.simd import Pointer, fma, load, prefetch, shift, store, zeros


@kernel
def mix_skipping_zeros(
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
    """`mix_rows`, to the same bits. `scratch` holds `mixing_scratch(count, outs)` floats."""
    # Pairs of a factor and its row. A zero factor ends each output's pairs.
    pairs, listed, zero = shift(scratch, count * BAND), 0, zeros(BAND)
    for i in range(outs):
        for k in range(count):
            factor = pairs[2 * listed] = factors[i * steps[0] + k * steps[1]]
            pairs[2 * listed + 1] = k
            listed += factor != 0
        pairs[2 * listed] = 0
        listed += 1
    done = length - length % BAND if 3 * (listed - outs) < outs * count else 0
    for start in range(0, done, BAND):
        for k in range(count):
            row = shift(rows, k * stride + start)
            store(scratch, k * BAND, load(row, 0, zero))
            _ask_for_next_band(row)
        pair = pairs
        for i in range(outs):
            total = zero
            while pair[0] != 0:
                total = fma(pair[0], load(scratch, int(pair[1]) * BAND, zero), total)
                pair = shift(pair, 2)
            store(out, i * stride + start, total)
            _ask_for_next_band(shift(out, i * stride + start))
            pair = shift(pair, 2)
    rest = length - done
    mix_rows(
        factors, steps, shift(rows, done), count, stride, rest, shift(out, done), outs, scratch
    )


@inlined
def _ask_for_next_band(row: Pointer) -> None:
    for at in range(BAND, 2 * BAND, CACHE_LINE):
        prefetch(row, at)
