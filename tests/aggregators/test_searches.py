"""Rules whose search takes a shortcut, against the whole search or the library that defines it."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.cluster import MeanShift, estimate_bandwidth

from aggregators import create
from aggregators.kernels.clusters import mean_shift

SPREADS = {
    "mda": lambda rows: np.square(rows[:, None] - rows).sum(axis=2).max(),
    "smea": lambda rows: np.linalg.eigvalsh(np.cov(rows, rowvar=False))[-1],
}


@pytest.mark.parametrize("name", SPREADS)
@pytest.mark.parametrize("shift", [0, 0.5, 1, 3, 1e30])
@pytest.mark.parametrize("f", [0, 1, 4])
def test_no_better_subset_is_passed_over(name, shift, f):
    rng = np.random.default_rng(f)
    rows = rng.normal(size=(12, 6))
    rows[:f] = 0.1 * rows[:f] + shift
    best = min(map(np.array, combinations(rows, len(rows) - f)), key=SPREADS[name])
    np.testing.assert_allclose(create(name, f=f)(rows), best.mean(axis=0))


@pytest.mark.parametrize("seed", range(20))
def test_mean_shift_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20, 3)) + 3 * rng.integers(2, size=(20, 3))
    bandwidth = estimate_bandwidth(points, quantile=rng.uniform(0.15, 0.5))
    seeds = np.unique(np.round(points / bandwidth), axis=0) * bandwidth
    theirs = MeanShift(bandwidth=bandwidth, seeds=seeds, cluster_all=False).fit_predict(points)
    assert mean_shift(points, seeds, bandwidth).tolist() == theirs.tolist()
