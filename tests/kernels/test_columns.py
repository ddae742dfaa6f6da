"""The kernels for large matrices, against NumPy in float64, through the functions that use them."""

from itertools import product

import numpy as np
import pytest
import torch

from aggregators.kernels.distances import gram
from aggregators.kernels.means import combine
from aggregators.kernels.order import coordinate_median, trimmed_mean
from byzlab.core.compiling import suits_compiled
from byzlab.core.moments import column_moments
from byzlab.kernels.ranks import mean_of_ranks


@pytest.fixture(params=[1, 2, 7, 26, 101])
def matrix(request):
    rows = request.param
    values = torch.randn(rows, 300_000 // rows + 5, generator=torch.Generator().manual_seed(rows))
    assert suits_compiled(values)
    return values


def test_the_network_sorts():
    # A network that sorts every column of zeros and ones sorts anything.
    for n in range(1, 14):
        bits = np.array(list(product((0, 1), repeat=n)), np.float32).T.copy()
        for rank, expected in enumerate(np.sort(bits, axis=0)):
            out = np.empty(2**n, np.float32)
            mean_of_ranks(bits, np.arange(n), range(rank, rank + 1), out, 0, 2**n)
            assert (out == expected).all()


@pytest.mark.parametrize("n", [14, 16, 17, 25, 40, 57, 100, 130])
def test_every_rank_of_several_blocks(n):
    values = np.random.default_rng(n).normal(size=(n, 500)).round(1).astype(np.float32)
    values[:, :3] *= np.float32([1e-42, 5e37, 0])
    for rank, expected in enumerate(np.sort(values, axis=0)):
        out = np.full(500, np.nan, np.float32)
        mean_of_ranks(values, np.arange(n), range(rank, rank + 1), out, 0, 499)
        assert (out[:499] == expected[:499]).all() and np.isnan(out[499])


def test_order_statistics(matrix):
    values, trim, rows = matrix.numpy(), len(matrix) // 5, np.arange(len(matrix))[::2]
    assert (coordinate_median(matrix).numpy() == np.median(values, axis=0)).all()
    assert (coordinate_median(matrix, rows).numpy() == np.median(values[rows], axis=0)).all()
    kept = np.sort(values.astype(float), axis=0)[trim : len(values) - trim]
    np.testing.assert_allclose(trimmed_mean(matrix, trim), kept.mean(axis=0), atol=1e-6)


def test_the_largest_values_neither_overflow_nor_leak():
    matrix = torch.full((6, 50_000), 3e38)
    assert (coordinate_median(matrix) == 3e38).all()
    matrix[1:5], matrix[5] = 1, -3e38
    assert (trimmed_mean(matrix, 1) == 1).all()


def test_inner_products(matrix):
    matrix[-1] = matrix[0]
    values, products = matrix.double().numpy(), gram(matrix)
    np.testing.assert_allclose(products, values @ values.T, atol=1e-6 * values.shape[1])
    assert (products[-1] == products[0]).all()  # Rules break ties between copies by id.


def test_rows_that_are_nearly_copies_keep_their_own_products():
    matrix = torch.randn(40_000).repeat(8, 1)
    matrix[1, -1] += 50
    matrix[5, 20_000:] = 0
    values = matrix.double().numpy()
    np.testing.assert_allclose(gram(matrix), values @ values.T, atol=0.05)


def test_sums_that_outputs_share_take_in_no_other_row():
    matrix, factors = torch.randn(30, 10_000), np.full((30, 30), 0.04)
    matrix[7] = 1e36
    factors[1:, 7] = factors[::2, 3] = factors[::3, 20] = factors[4] = 0
    factors[5, 9], factors[:, 11] = -2, -0.5
    expected = factors @ matrix.double().numpy()
    np.testing.assert_allclose(combine(matrix, factors), expected, rtol=1e-6, atol=5e-6)


@pytest.mark.parametrize(("outputs", "density"), [(2, 1), (9, 1), (9, 0.2)])
def test_mixing(matrix, outputs, density):
    rng, shape = np.random.default_rng(0), (outputs, len(matrix))
    factors = rng.normal(size=shape) * (rng.random(shape) < density)
    np.testing.assert_allclose(combine(matrix, factors), factors @ matrix.numpy(), atol=5e-5)


def test_moments_survive_an_offset(matrix):
    rows = np.arange(len(matrix))[::2]
    values = (matrix + 1000).double().numpy()[rows]
    mean, deviation = column_moments(matrix + 1000, rows)
    np.testing.assert_allclose(mean, values.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(deviation, values.std(axis=0, ddof=len(rows) > 1), atol=2e-4)


def test_what_would_read_past_the_matrix_is_refused():
    matrix = torch.zeros(4, 70_000)
    with pytest.raises(ValueError, match="4 rows have no ranks"):
        trimmed_mean(matrix, 2)
    with pytest.raises(ValueError, match="0 rows have no ranks"):
        coordinate_median(matrix, np.zeros(0, int))
    with pytest.raises(ValueError, match="can't mix 4 rows"):
        combine(matrix, np.ones((2, 3)))


@pytest.mark.filterwarnings("error")
def test_products_that_overflow_both_ways_are_taken_again_in_silence():
    matrix = torch.ones(4, 1 << 17)
    matrix[:2] = 2.0**100
    matrix[1, : 1 << 16] *= -1
    assert gram(matrix)[0, :2].tolist() == [2.0**217, 0]
