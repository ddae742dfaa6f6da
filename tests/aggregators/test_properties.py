"""Fast kernels and rules against slow float64 definitions, and the robustness bounds."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from aggregators import create
from aggregators.kernels import distances, means, order
from aggregators.kernels.spectral import top_component

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)


@st.composite
def small_rows(draw):
    """Ties, copies and outliers are all likely."""
    n = draw(st.integers(3, 8))
    values = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e4, 1e4, width=32))
    rows = draw(arrays(np.float64, (n, draw(st.integers(1, 3))), elements=values))
    return rows, draw(st.integers(0, (n - 1) // 2))


@st.composite
def hostile_rows(draw):
    """float32 rows on both sides of 25 and of the kernels' block size, a minority of them huge."""
    n, d = draw(st.sampled_from([(3, 1), (8, 7), (26, 70), (9, 8000), (27, 10_000)]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    rows = rng.normal(size=(n, d)) + draw(st.sampled_from([0, 3, 1e4]))
    rows *= draw(st.sampled_from([1, 1e-30]))
    bad = rng.permutation(n)[: draw(st.integers(0, (n - 1) // 2))]
    rows[bad] = rng.uniform(-1, 1, (len(bad), d)) * draw(st.sampled_from([0, 1e6, 1e20, 3e38]))
    return torch.tensor(rows, dtype=torch.float32), len(bad)


@st.composite
def generic_rows(draw):
    """No ties, so that a definition has one answer."""
    rng, n = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.integers(5, 9))
    rows = rng.normal(size=(n, draw(st.integers(2, 12)))) * rng.lognormal(size=(n, 1))
    return rows, draw(st.integers(1, (n - 2) // 2))


def slow_squared_distances(rows):
    return np.array([((rows - row) ** 2).sum(axis=1) for row in rows])


def assert_near(found, expected, scale):
    assert (np.abs(np.asarray(found, float) - expected) <= 1e-5 * scale + 1e-44).all()


@pytest.mark.parametrize("pre", [None, "nnm"])
@pytest.mark.parametrize("name", ["trimmed_mean", "median", "geometric_median", "krum"])
@seeded
@given(small_rows())
def test_kappa_bounds_the_error_for_every_honest_set(name, pre, case):
    rows, f = case
    n = len(rows)
    r = f / (n - 2 * f)
    kappa = {"trimmed_mean": 6 * r * (1 + r), "krum": 6 * (1 + r)}.get(name, 4 * (1 + r) ** 2)
    if pre:
        kappa = 8 * f * (kappa + 1) / (n - f)
    parameters = {"neighbours": n - f - 1} if name == "krum" else {}
    delta = create(name, pre=pre, f=f, **parameters)(rows).numpy()
    slack = 1e-5 if name == "geometric_median" else 1e-10  # its smoothing is 1e-6
    for subset in combinations(range(n), n - f):
        honest = rows[list(subset)]
        error = np.linalg.norm(delta - honest.mean(axis=0))
        assert error <= np.sqrt(kappa * honest.var(axis=0).sum()) + slack


@seeded
@given(hostile_rows())
def test_order_kernels(case):
    matrix, f = case
    rows, n = matrix.double().numpy(), len(matrix)
    median, inner = np.median(rows, axis=0), np.sort(rows, axis=0)[f : n - f]
    assert_near(order.coordinate_median(matrix), median, np.abs(inner).max())
    assert_near(order.trimmed_mean(matrix, f), inner.mean(axis=0), np.abs(inner).max())
    assert np.array_equal(order.sign_sums(matrix), np.sign(rows).sum(axis=0))
    some = np.arange(0, n, 2)
    np.testing.assert_allclose(
        order.coordinate_median(matrix, some), np.median(rows[some], 0), 1e-6
    )


@seeded
@given(small_rows(), st.integers(0, 7))
def test_mean_near_median(case, dropped):
    rows = case[0].round()
    kept = max(1, len(rows) - dropped)
    expected = [
        np.mean(sorted(column, key=lambda v: (abs(v - np.median(column)), v))[:kept])
        for column in rows.T
    ]
    assert_near(order.mean_near_median(torch.tensor(rows), kept), expected, 1e-3)


@seeded
@given(hostile_rows())
def test_distance_kernels(case):
    matrix, rows = case[0], case[0].double().numpy()
    norms, squared = np.linalg.norm(rows, axis=1), slow_squared_distances(rows)
    assert_near(distances.row_norms(matrix), norms, norms)
    assert_near(distances.row_norms(matrix, matrix[0]), np.sqrt(squared[0]), np.sqrt(squared[0]))
    # Accurate next to the distance itself, or to the two rows' distances from the median.
    radii = ((rows - np.median(rows, axis=0)) ** 2).sum(axis=1)
    scale = 100 * (squared + radii[:, None] + radii)
    assert (np.abs(distances.squared_distances(matrix) - squared) <= 1e-6 * scale).all()
    units = rows / np.where(norms > 0, norms, 1)[:, None]
    assert_near(distances.cosines(matrix, matrix[0]), units @ units[0], 1)
    expected = np.where(np.eye(len(rows)), 1, units @ units.T)
    assert_near(distances.cosines_from_gram(distances.gram(matrix)), expected, 1)


@seeded
@given(hostile_rows())
def test_linear_kernels(case):
    matrix, rows = case[0], case[0].double().numpy()
    norms = np.linalg.norm(rows, axis=1)
    bound = np.median(norms)
    scales = means.clipping_scales(norms, bound)
    clipped = np.array(
        [r * min(1, bound / m) if m else r for r, m in zip(rows, norms, strict=True)]
    )
    assert_near(means.scale_rows(matrix, scales), clipped, np.abs(clipped))
    assert_near(means.combine(matrix, scales), clipped.sum(axis=0), np.abs(clipped).sum(axis=0))


def slow_top_component(rows, shares):
    centred = rows - shares @ rows
    values, vectors = np.linalg.eigh(centred.T @ (shares[:, None] * centred))
    return values[-1], (centred @ vectors[:, -1]) ** 2


@seeded
@given(generic_rows())
def test_top_component(case):
    rows = case[0]
    shares = np.arange(1, len(rows) + 1) / sum(range(len(rows) + 1))
    value, projections = slow_top_component(rows, shares)
    found = top_component(distances.centred_gram(torch.tensor(rows)), shares)
    assert_near([found[0], *found[1]], [value, *projections], value)


def slow_caf(rows, f):
    weights, steps = np.ones(len(rows)), []
    while weights.sum() > len(rows) - 2 * f:
        value, projections = slow_top_component(rows, weights / weights.sum())
        steps.append((value, weights @ rows / weights.sum()))
        weights = weights * (1 - projections / projections[weights > 0].max())
    return min(steps, key=lambda step: step[0])[1]


def slow_best_subset(spread):
    return lambda rows, f: np.mean(min(combinations(rows, len(rows) - f), key=spread), axis=0)


def slow_residual(rows, f):
    n = len(rows)
    design = np.stack([np.ones(n), np.arange(n)], axis=1)
    leverage = np.diag(design @ np.linalg.pinv(design))
    totals, corrected = np.zeros(n), rows.copy()
    for column, values in enumerate(rows.T):
        x, y = values.argsort().argsort(), np.sort(values)
        slope = np.median(
            [np.median([(y[j] - y[i]) / (j - i) for j in range(n) if j != i]) for i in range(n)]
        )
        line = np.median(y) + slope * (x - (n - 1) / 2)
        residuals = np.abs(values - line)
        scale = 1.4826 * (1 + 5 / (n - 1)) * np.median(np.sort(residuals)[1:]) + 1e-7
        studentised, limit = residuals / scale / np.sqrt(1 - leverage[x]), 2 * np.sqrt(2 / n)
        confidence = limit / np.maximum(studentised, limit)
        corrected[:, column] = np.where(confidence < 0.1, line, values)
        totals += confidence * confidence.std()
    return np.average(corrected, axis=0, weights=totals**2 if totals.any() else None)


DEFINITIONS = {
    "caf": slow_caf,
    "mda": slow_best_subset(lambda rows: slow_squared_distances(np.array(rows)).max()),
    "smea": slow_best_subset(lambda rows: np.linalg.eigvalsh(np.cov(rows, rowvar=False))[-1]),
    "residual": slow_residual,
}


@pytest.mark.parametrize("name", DEFINITIONS)
@seeded
@given(generic_rows())
def test_rule_matches_its_definition(name, case):
    rows, f = case
    assert_near(create(name, f=f)(rows), DEFINITIONS[name](rows, f), 1)


@seeded
@given(generic_rows())
def test_weiszfeld_on_the_gram_matrix_takes_the_same_steps(case):
    rows, centre = case[0], 0
    for _ in range(8):
        pulls = 1 / np.maximum(np.linalg.norm(rows - centre, axis=1), 0.1)
        centre = np.average(rows, axis=0, weights=pulls)
    rfa = create("geometric_median", iterations=8, tolerance=0, smoothing=0.1, start="zero")
    assert_near(rfa(rows), centre, 1)


@pytest.mark.parametrize("name", ["krum", "bulyan", "geometric_median", "caf", "mda", "meamed"])
@pytest.mark.parametrize("hostile", [5.0, 1e6, 1e20, 3e38])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_wide_float32_rows_give_the_float64_answer(name, hostile, offset):
    rows = torch.randn(11, 30_000) * torch.linspace(1, 2, 11)[:, None]
    rows = (rows * 512).round() / 512 + offset
    rows[[0, 5]] = hostile
    expected = create(name, f=2)(rows.double()).float()
    torch.testing.assert_close(create(name, f=2)(rows), expected, rtol=1e-6, atol=1e-4)


def test_distances_are_whole_where_only_a_triangle_is_computed():
    rows = torch.randn(71, 1000)
    expected = (rows.double()[:, None] - rows.double()).square().sum(dim=2)
    np.testing.assert_allclose(distances.squared_distances(rows), expected, rtol=1e-5)
