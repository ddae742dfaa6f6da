"""Krum, picking one row after another, at n operations a pick."""

import numpy as np

from byzlab.kernels.jit import entry, kernel

# A running sum is added up afresh once it has lost this much, or is this close to winning.
_SHRUNK = 1e-3
_CLOSE = 1 + 1e-8


def successive_krum(squared: np.ndarray, f: int, count: int) -> np.ndarray:
    """`[problems, n]`: which `count` rows are picked, from `[problems, n, n]` squared distances."""
    problems, n, _ = squared.shape
    picked = np.zeros((problems, n), bool)
    for distances, chosen in zip(np.ascontiguousarray(squared), picked, strict=True):
        order, ranks = distances.argsort(axis=1), np.empty((n, n), np.int32)
        _pick(distances, order, f, count, chosen, ranks, np.empty((2, n)), np.empty(n, np.int64))
    return picked


@entry
def _pick(
    squared: np.ndarray,
    order: np.ndarray,
    f: int,
    count: int,
    picked: np.ndarray,
    ranks: np.ndarray,
    sums: np.ndarray,
    ends: np.ndarray,
) -> None:
    """`sums` holds each row's score now and when last added up; `ends`, its last neighbour's rank.

    A pick takes one neighbour from each row: the pick itself, or else the furthest.
    """
    n, last = len(picked), 0
    for row in range(n):
        for rank in range(n):
            ranks[row, order[row, rank]] = rank
    for step in range(count):
        neighbours, least = n - step - f - 2, np.inf
        for row in range(n):
            if picked[row]:
                continue
            is_stale = step == 0 or neighbours < 1
            if not is_stale:
                lost = last
                if ranks[row, last] >= ends[row]:
                    lost = order[row, ends[row]]
                    ends[row] -= 1
                    while picked[order[row, ends[row]]] or order[row, ends[row]] == row:
                        ends[row] -= 1
                sums[0, row] -= squared[row, lost]
                is_stale = not _SHRUNK * sums[1, row] <= sums[0, row] < np.inf
            if is_stale:
                _add_up(squared, order, picked, row, max(1, neighbours), sums, ends)
            least = min(least, sums[0, row])
        last = -1
        for row in range(n):
            if not picked[row] and sums[0, row] <= least * _CLOSE:
                if sums[0, row] != sums[1, row]:
                    _add_up(squared, order, picked, row, max(1, neighbours), sums, ends)
                if last < 0 or sums[0, row] < sums[0, last]:
                    last = row
        picked[last] = True


@kernel
def _add_up(
    squared: np.ndarray,
    order: np.ndarray,
    picked: np.ndarray,
    row: int,
    neighbours: int,
    sums: np.ndarray,
    ends: np.ndarray,
) -> None:
    total, found = 0.0, 0
    for rank in range(len(picked)):
        other = order[row, rank]
        if other != row and not picked[other]:
            total, found, ends[row] = total + squared[row, other], found + 1, rank
            if found == neighbours:
                break
    sums[0, row] = sums[1, row] = total
