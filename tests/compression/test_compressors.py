import pytest
import torch
from torch.testing import assert_close

from byzlab.compression import Draws
from byzlab.compression.base import build_compressor
from byzlab.core.randomness import Keys

ROW = torch.tensor([[3.0, -4.0, 0.0, 1.0, -2.0, 0.5]], dtype=torch.float64)


def compressor(name, **parameters):
    return build_compressor({"name": name, **parameters}, "compression")


def draws(count=1):
    return Draws(Keys(0), range(count), 1)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("top_k", {"share": 0.5}, [3, -4, 0, 0, -2, 0]),
        ("top_k", {"share": 0.001}, [0, -4, 0, 0, 0, 0]),
        ("sign", {}, [1.75, -1.75, 1.75, 1.75, -1.75, 1.75]),
        ("top_k", {"share": 0.5, "then": "sign"}, [3, -3, 0, 0, -3, 0]),
    ],
)
def test_by_hand(name, parameters, expected):
    assert compressor(name, **parameters).compress(ROW, draws()).tolist() == [expected]


@pytest.mark.parametrize(
    ("name", "parameters", "omega"),
    [
        ("rand_k", {"share": 1 / 3}, 2),
        ("qsgd", {"levels": 2}, 6**0.5 / 2),
        ("qsgd", {"levels": 4}, 6 / 16),
        ("rand_k", {"share": 2 / 3, "then": {"name": "qsgd", "levels": 1}}, 1.5 * 3 - 1),
    ],
)
def test_it_is_unbiased_within_its_variance(name, parameters, omega):
    method = compressor(name, **parameters)
    sent = method.compress(ROW.expand(6000, -1), draws(6000))
    assert_close(sent.mean(dim=0), ROW[0], atol=0.2, rtol=0)
    assert method.unbiased and method.variance(6) == pytest.approx(omega)
    measured = float((sent - ROW).square().sum(dim=1).mean() / ROW.square().sum())
    is_tight = parameters == {"share": 1 / 3}
    assert measured == pytest.approx(omega, rel=0.05) if is_tight else measured < omega


def test_qsgd_rounds_to_a_neighbouring_level():
    sent = compressor("qsgd", levels=2).compress(ROW.expand(200, -1), draws(200))
    # The norm is 5.5, so the levels are multiples of 2.75.
    assert [sorted(set(column)) for column in sent.T.tolist()][:3] == [
        [2.75, 5.5],
        [-5.5, -2.75],
        [0],
    ]


@pytest.mark.parametrize(
    ("name", "parameters", "bits"),
    [
        ("top_k", {"share": 0.01}, 10 * (32 + 10)),
        ("top_k", {"share": 0.5}, 500 * 32 + 1000),
        ("top_k", {"share": 1}, 1000 * 32),
        ("rand_k", {"share": 0.01}, 10 * 32),
        ("qsgd", {}, 32 + 1000 * 8),
        ("qsgd", {"levels": 1}, 32 + 1000 * 2),
        ("sign", {}, 32 + 1000),
        ("top_k", {"share": 0.01, "then": "sign"}, 10 * 10 + 32 + 10),
    ],
)
def test_the_length_of_a_message(name, parameters, bits):
    assert compressor(name, **parameters).bits(1000, 32) == bits


@pytest.mark.parametrize("name", ["top_k", "rand_k", "qsgd", "sign"])
def test_zeros_stay_zeros_and_a_fault_is_not_hidden(name):
    method = compressor(name)
    assert not method.compress(ROW * 0, draws()).any()
    assert not method.compress(ROW * torch.nan, draws()).isfinite().all()
