"""Order statistics of the columns `start:stop` of a contiguous `[n, d]` matrix."""

from functools import cache

import numpy as np

from byzlab.kernels.jit import entry
from byzlab.kernels.layers import CACHE_LINE, LANES, aligned_floats
from byzlab.kernels.networks import (
    BLOCK,
    merge_blocks,
    merge_exchange,
    needed_for,
    restore_floats,
    sort_block,
)
from byzlab.kernels.simd import address, fma, load, prefetch, shift, store, zeros

_WIDTH = 48  # columns sorted at a time: a hundred rows of them fit the first-level cache


def mean_of_ranks(
    matrix: np.ndarray, rows: np.ndarray, ranks: range, out: np.ndarray, start: int, stop: int
) -> None:
    """Each column's mean over the values that have these ranks among these rows, without NaN."""
    if not 0 <= ranks.start < ranks.stop <= len(rows):
        raise ValueError(f"{len(rows)} rows have no ranks in {ranks}")
    blocks = -(-len(rows) // BLOCK)
    merges = _merges(blocks, range(ranks.start // BLOCK, -(-ranks.stop // BLOCK)))
    scratch = aligned_floats(blocks * BLOCK * _WIDTH)
    _mean_of_ranks(matrix, rows, merges, ranks.start, ranks.stop, start, stop, out, scratch)


@cache
def _merges(blocks: int, wanted: range) -> np.ndarray:
    """The offsets of the blocks to merge.

    A network that sorts values also sorts sorted blocks, if each comparison is a merge that leaves
    the lower half in the first (Knuth, 5.3.4, exercise 38).
    """
    pairs = needed_for(merge_exchange(blocks), wanted)
    return np.array(pairs, np.int64).reshape(-1, 2) * BLOCK * _WIDTH


@entry
def _mean_of_ranks(
    matrix: np.ndarray,
    rows: np.ndarray,
    merges: np.ndarray,
    low: int,
    high: int,
    start: int,
    stop: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    tiles, zero, share = address(scratch), zeros(_WIDTH), np.float32(1 / (high - low))
    n, width, pairs = len(rows), matrix.shape[1], address(merges)
    blocks = (n + BLOCK - 1) // BLOCK
    rows_a_step = -(-n // (blocks + len(merges)))
    for first in range(start, stop, _WIDTH):
        count, columns = min(_WIDTH, stop - first), shift(address(matrix), first)
        for k in range(n):
            row = shift(columns, rows[k] * width)
            if count == _WIDTH:
                store(tiles, k * _WIDTH, load(row, 0, zero))
            else:
                for at in range(_WIDTH):
                    tiles[k * _WIDTH + at] = row[min(at, count - 1)]
        for at in range(n * _WIDTH, blocks * BLOCK * _WIDTH):
            tiles[at] = np.inf
        for step in range(blocks + len(merges)):
            # The next columns are asked for little by little, so that they arrive meanwhile.
            for k in range(step * rows_a_step, min(n, (step + 1) * rows_a_step)):
                for at in range(_WIDTH + CACHE_LINE - 1, 2 * _WIDTH, CACHE_LINE):
                    prefetch(columns, rows[k] * width + at)
            if step < blocks:
                for at in range(0, _WIDTH, LANES):
                    sort_block((shift(tiles, step * BLOCK * _WIDTH + at),), _WIDTH)
            else:
                i, j = pairs[2 * (step - blocks)], pairs[2 * (step - blocks) + 1]
                for at in range(0, _WIDTH, LANES):
                    merge_blocks((shift(tiles, i + at), shift(tiles, j + at)), _WIDTH)
        total = zero
        for rank in range(low, high):
            for at in range(0, _WIDTH, LANES):
                restore_floats(shift(tiles, rank * _WIDTH + at))
            total = fma(share, load(tiles, rank * _WIDTH, zero), total)
        store(tiles, 0, total)
        for at in range(count):
            out[first + at] = tiles[at]
