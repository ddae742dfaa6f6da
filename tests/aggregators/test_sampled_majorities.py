"""The two remedies for a cohort in which attackers hold the majority."""

import pytest
import torch
from torch.testing import assert_close

import aggregators
import byzlab


def test_clipped_differences_by_hand():
    defence = aggregators.create("clipped_differences", base="mean", factor=0.5, first_radius=5)
    rows = torch.tensor([[3.0, 4.0], [30.0, 40.0], [0.0, 0.0]])
    assert_close(defence(rows, weights=torch.zeros(2)), torch.tensor([2, 8 / 3]))
    # The model moved by 4, so the differences (0, 1), (0, -9) and (6, 0) are clipped to 2.
    rows = torch.tensor([2, 8 / 3]) + torch.tensor([[0.0, 1.0], [0.0, -9.0], [6.0, 0.0]])
    second = defence(rows, weights=torch.tensor([0.0, 4.0]))
    assert_close(second, torch.tensor([2 + 2 / 3, 8 / 3 - 1 / 3]))


def test_the_clip_comes_before_the_pre_aggregators():
    defence = aggregators.create("clipped_differences", pre="bucketing", f=0)
    assert_close(defence(torch.tensor([[100.0], [0.0]])), torch.tensor([0.5]))


def test_cached_momenta_by_the_formula():
    given = ["aggregator=cached_momenta", "aggregator.alpha=0.4", "num_clients=7", "per_round=5"]
    server = byzlab.build(given).server
    momenta = torch.zeros(7, 7510)
    for _ in range(4):
        server.select_clients(), server.train_model()
        [cohort] = server.updates
        momenta *= 1 - 0.4 * 5 / 7
        momenta[cohort.ids] += 0.4 * cohort.deltas
        assert_close(server.update_model().outcome.delta, momenta.median(dim=0).values)


@pytest.mark.slow
def test_shift_back_wins_without_them_and_loses_with_them():
    given = "num_clients=50 per_round=3 num_byzantine=15 attack=shift_back rounds=150 eval_every=2"
    lowest = {}
    for rule in ("median", "clipped_differences", "cached_momenta"):
        simulation = byzlab.build([*given.split(), f"aggregator={rule}"])
        rows = [simulation.step() for _ in range(150)]
        lowest[rule] = min(row["accuracy"] for row in rows[100:] if "accuracy" in row)
    assert lowest.pop("median") < 0.2 < 0.7 < min(lowest.values())


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("aggregator=gas aggregator.base=cached_momenta", "outer rule"),
        ("aggregator=cached_momenta algorithm=scaffold", "absent clients"),
        ("aggregator=cached_momenta num_clients=10 f=5 per_round=3", "n = 10 and f = 5"),
    ],
)
def test_what_is_refused(given, reason):
    with pytest.raises(byzlab.InputError, match=reason):
        byzlab.build(given.split())


def test_a_base_reads_the_root_update_as_a_difference_too():
    defence = aggregators.create("clipped_differences", base="root_only", factor=1e9)
    for root in (torch.tensor([1.0, 2.0]), torch.tensor([-3.0, 0.5])):
        assert_close(defence(torch.ones(3, 2), root_delta=root), root)
