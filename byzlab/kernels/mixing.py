"""Linear combinations of the rows of a contiguous `[n, d]` matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from byzlab.kernels.jit import entry
from byzlab.kernels.layers import TILE, aligned_floats
from byzlab.kernels.products import mix_rows
from byzlab.kernels.simd import address, shift

_STRETCH = 1024  # columns; the CPU fetches a run this long ahead by itself
_COST_OF_A_TERM = 3  # against one of a full product, whose operands stay in registers


class _Sums(NamedTuple):
    """Sum 0 is zero. Sum s + 1 is sum `bases[s]` and the terms `ends[s]:ends[s + 1]`."""

    bases: np.ndarray
    ends: np.ndarray
    rows: np.ndarray  # of each term
    factors: np.ndarray
    outputs: np.ndarray  # the sum that each is


def mixer(factors: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> Callable[[int, int], None]:
    """A function that computes the columns `start:stop` of `out = factors @ matrix`."""
    if factors.shape != (len(out), len(matrix)):
        raise ValueError(f"factors of shape {factors.shape} can't mix {len(matrix)} rows")
    sums = _shared_sums(factors)

    def mix(start: int, stop: int) -> None:
        if _COST_OF_A_TERM * len(sums.rows) < factors.size:
            scratch = aligned_floats((len(sums.bases) + 1) * min(_STRETCH, stop - start))
            _add_up(*sums, matrix, start, stop, out, scratch)
        else:
            _multiply(factors, matrix, start, stop, out, aligned_floats((len(matrix) + 1) * TILE))

    return mix


def _shared_sums(factors: np.ndarray) -> _Sums:
    """Rows' nearest neighbours are mostly the same ones, and those are added up only once.

    The terms are put in order of how many outputs have them, and each output goes on from the
    longest run of that order that it has. Nothing is subtracted, so a huge row can't leak.
    """
    numbers: dict[bytes, int] = {}
    outputs = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in factors])
    distinct = factors[np.unique(outputs, return_index=True)[1]]
    usual = distinct.max(axis=0)
    has_usual = (distinct == usual) & (usual != 0)
    order = np.argsort(-has_usual.sum(axis=0), kind="stable")
    lengths = has_usual[:, order].cumprod(axis=1).sum(axis=1)
    runs, run_of = np.unique(lengths, return_inverse=True)
    rest = distinct[:, order] * (np.arange(len(order)) >= lengths[:, None])
    shared, (owners, places) = order[: runs[-1]], rest.nonzero()
    own_ends = len(shared) + np.bincount(owners, minlength=len(distinct)).cumsum()
    return _Sums(
        bases=np.concatenate([np.arange(len(runs)), run_of + 1]),
        ends=np.concatenate([[0], runs, own_ends]),
        rows=np.concatenate([shared, order[places]]),
        factors=np.concatenate([usual[shared], rest[owners, places]]),
        outputs=outputs + len(runs) + 1,
    )


@entry
def _add_up(
    bases: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    factors: np.ndarray,
    outputs: np.ndarray,
    matrix: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    width, room, sums = matrix.shape[1], min(_STRETCH, stop - start), address(scratch)
    for at in range(room):
        sums[at] = 0
    for first in range(start, stop, _STRETCH):
        count, columns = min(_STRETCH, stop - first), shift(address(matrix), first)
        for number in range(len(bases)):
            total, base = shift(sums, (number + 1) * room), shift(sums, bases[number] * room)
            for at in range(count):
                total[at] = base[at]
            k, end = ends[number], ends[number + 1]
            while k + 4 <= end:
                a, b = shift(columns, rows[k] * width), shift(columns, rows[k + 1] * width)
                c, d = shift(columns, rows[k + 2] * width), shift(columns, rows[k + 3] * width)
                fa, fb, fc, fd = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
                for at in range(count):
                    total[at] += (fa * a[at] + fb * b[at]) + (fc * c[at] + fd * d[at])
                k += 4
            while k < end:
                a, fa = shift(columns, rows[k] * width), factors[k]
                for at in range(count):
                    total[at] += fa * a[at]
                k += 1
        for i in range(len(outputs)):
            total, target = shift(sums, outputs[i] * room), shift(address(out), i * width + first)
            for at in range(count):
                target[at] = total[at]


@entry
def _multiply(
    factors: np.ndarray,
    matrix: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    (n, width), rows = matrix.shape, shift(address(matrix), start)
    steps, mixed = (n, np.int64(1)), shift(address(out), start)
    mix_rows(
        address(factors), steps, rows, n, width, stop - start, mixed, len(out), address(scratch)
    )
