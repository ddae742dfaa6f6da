"""A node at 0 with neighbours at 1, 2, 5 and 100, equal weights, and one attacker declared."""

import numpy as np
import pytest
import torch

from aggregators import Context, Updates, create
from byzlab import InputError
from byzlab.core.history import History
from byzlab.core.randomness import Keys
from byzlab.core.run_length import RunLength
from byzlab.protocol.neighbourhoods import GraphNode

ROWS = [5.0, 1, 0, 100, 2]


def at_node(name, rows=ROWS, weights=None, own=2, f=1, start=0.0, number=1, **parameters):
    rows = torch.tensor(rows)[:, None]
    updates = Updates.of(rows, multipliers=weights or [1 / len(rows)] * len(rows))
    node = GraphNode(own, 0.1, RunLength(10))
    context = Context(number, f, History(), Keys(0), torch.tensor([start]), node=node)
    return create(name, **parameters).step(updates, context)


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [
        ("mean", {}, 21.6),
        ("clipped_gossip", {"tau": 3}, 1.8),
        ("clipped_gossip", {}, (8 + 30**0.5) / 5),
        ("cs_plus", {}, 1.4),
        ("gts", {}, 1.6),
        ("monna", {}, 2),
        ("ios", {}, 2),
        ("local_faba", {}, 2),
        ("bridge", {}, 7 / 3),
        ("trimmed_mean", {}, 8 / 3),
        ("rsa", {"penalty": 0.5}, 0.1 * 0.5 * 4),
    ],
)
def test_the_worked_value(name, parameters, value):
    assert at_node(name, **parameters).delta.item() == pytest.approx(value)


def test_outside_a_run_the_first_row_is_the_nodes_own():
    assert create("cs_plus", f=1)([[0.0], [1], [2], [5], [100]]).item() == pytest.approx(1.4)


@pytest.mark.parametrize("f", range(1, 12))
def test_gts_drops_exactly_f_equal_neighbours(f):
    outcome = at_node("gts", np.arange(21.0 + f).tolist(), own=0, f=f)
    assert outcome.excluded == list(range(21, 21 + f))
    assert outcome.delta.item() == pytest.approx(210 / (21 + f))


def test_unequal_weights():
    weights = [0.3, 0.1, 0.3, 0.1, 0.2]
    # b = 0.3 takes all of 100's weight, and two thirds of 5's.
    assert at_node("gts", weights=weights).delta.item() == pytest.approx(0.5 + 0.1 + 0.4)
    # 2b = 0.6 leaves the neighbour at 1, which is then the radius.
    assert at_node("cs_plus", weights=weights).delta.item() == pytest.approx(0.7)
    assert at_node("ios", weights=weights).delta.item() == pytest.approx(2 / 0.9)


def test_ios_never_drops_the_node_and_measures_from_a_mean_that_has_it():
    rows = [10.0, 11, -30, 12, 8]  # With the node the mean is 2.2, and without it 10.25.
    assert at_node("ios", rows).excluded == [3]
    assert at_node("local_faba", rows).excluded == [4]


@pytest.mark.parametrize(
    ("number", "start", "value"), [(1, 10.0, 0.75), (6, 10.0, 0.5), (1, 1.0, 0)]
)
def test_balances_radius_follows_the_models_norm_and_shrinks(number, start, value):
    # The radii are 3, 3 / sqrt(e) = 1.82 and 0.3.
    assert at_node("balance", start=start, number=number).delta.item() == pytest.approx(value)


@pytest.mark.parametrize(
    ("rows", "value"), [([0, 1, 2, -1.5, 3, 9], 0.75), ([0, -1, -2, -3, -4, 4.5], -0.5)]
)
def test_ubar_takes_near_neighbours_by_their_loss(rows, value):
    from byzlab.objectives import Regression

    # The loss is (w - 4)^2, and three of the five neighbours are near.
    model, samples = torch.nn.Linear(1, 1, bias=False), (torch.ones(1, 1), torch.full((1, 1), 4.0))
    defence = create("ubar", rho=0.6, model=model, root_data=samples, objective=Regression())
    assert defence(torch.tensor(rows)[:, None], weights=torch.zeros(1)).item() == value


@pytest.mark.parametrize(
    ("name", "value"), [("cs_plus", 1.4), ("gts", 1.6), ("ios", 2), ("bridge", 7 / 3)]
)
@pytest.mark.parametrize("size", [1e20, 3e38])
def test_a_huge_row_does_no_more_than_a_large_one(name, value, size):
    assert at_node(name, [5.0, 1, 0, size, 2]).delta.item() == pytest.approx(value)


def test_the_weight_of_a_dropped_row_stays_at_the_node():
    outcome = at_node("clipped_gossip", [5.0, 1, 0, np.nan, 2], tau=3)
    assert outcome.delta.item() == pytest.approx((3 + 1 + 2) / 5)


@pytest.mark.parametrize("name", ["cs_plus", "bridge"])
def test_a_rule_that_would_never_listen_is_refused(name):
    with pytest.raises(InputError, match=r"n > 2f \+ 1"):
        at_node(name, f=2)
