"""Krum, picking one row after another."""

import numpy as np

_COMPILED_FROM = 1 << 21  # problems x n³; below it, sorting afresh takes a few milliseconds


def successive_krum(squared: np.ndarray, f: int, count: int) -> np.ndarray:
    """`[problems, n]`: which `count` rows are picked, from `[problems, n, n]` squared distances.

    Both ways add a row's distances from the nearest up, and so pick the same rows.
    """
    problems, n, _ = squared.shape
    if squared.size * n >= _COMPILED_FROM:
        from byzlab.kernels import picks

        return picks.successive_krum(squared, f, count)
    each, picked = np.arange(problems), np.zeros((problems, n), bool)
    distances = squared.copy()  # NaN marks a row that is no neighbour, and is sorted last.
    distances[:, np.arange(n), np.arange(n)] = np.nan
    for step in range(count):
        neighbours = max(1, n - step - f - 2)
        with np.errstate(over="ignore"):
            sums = np.sort(distances)[..., :neighbours].cumsum(axis=2)[..., -1]
        pick = np.lexsort((sums, picked))[:, 0]
        picked[each, pick], distances[each, :, pick] = True, np.nan
    return picked
