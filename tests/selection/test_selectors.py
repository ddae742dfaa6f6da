from collections import Counter
from math import e, inf, nan

import numpy as np
import pytest

import byzlab
from byzlab.config.components import build
from byzlab.config.options import option_names, option_node

BY_LOSS = ["power_of_choice", "power_of_choice_batch", "power_of_choice_stale"]
DRAWS = 3000


class Answers:
    """A probe with fixed answers; `inf` marks a client that has sent no update."""

    def __init__(self, sizes=None, losses=None):
        self._sizes = np.array(np.ones(len(losses)) if sizes is None else sizes, float)
        self._losses = losses
        self.ids = list(range(len(self._sizes)))

    def sizes(self, ids):
        return self._sizes[ids]

    def losses(self, ids, one_batch=False):
        return np.array(self._losses, float)[ids]

    def last_losses(self, ids):
        return {c: self._losses[c] for c in ids if self._losses[c] != inf}


def cohorts(name, probe, count, draws=1, **changes):
    selector = build({**option_node("selection", name), **changes}, "selection")
    rng = np.random.default_rng(0)
    return [selector.select(probe.ids, count, probe, rng) for _ in range(draws)]


def assert_frequencies(expected, name, probe, count, **changes):
    seen = Counter(c for cohort in cohorts(name, probe, count, DRAWS, **changes) for c in cohort)
    assert [seen[c] / DRAWS for c in probe.ids] == pytest.approx(expected, abs=0.035)
    assert [seen[c] == 0 for c in probe.ids] == [share == 0 for share in expected]


def test_uniform_ignores_size():
    assert_frequencies([0.5] * 4, "uniform", Answers([1, 2, 3, 94]), 2)


def test_data_size_with_replacement():
    assert_frequencies([0.2, 0.6, 1.2], "data_size", Answers([1, 3, 6]), 2, replace=True)


def test_data_size_without_replacement():
    def both_orders(p, q):
        return p * q / (1 - p) + q * p / (1 - q)

    expected = [1 - both_orders(0.3, 0.6), 1 - both_orders(0.1, 0.6), 1 - both_orders(0.1, 0.3)]
    assert_frequencies(expected, "data_size", Answers([1, 3, 6]), 2)


@pytest.mark.parametrize("replace", [False, True])
def test_unusable_sizes_are_never_drawn_and_huge_ones_do_not_overflow(replace):
    probe = Answers([0, -5, nan, 1e308, 1e308])
    assert_frequencies([0, 0, 0, 0.5, 0.5], "data_size", probe, 1, replace=replace)


@pytest.mark.parametrize("name", BY_LOSS)
def test_the_highest_losses_win(name):
    losses = np.random.default_rng(1).permutation(100)
    [cohort] = cohorts(name, Answers(losses=losses), 3, d=100)
    assert sorted(losses[cohort]) == [97, 98, 99]


def test_candidates_are_drawn_by_size():
    # The middle loss wins only if it is paired with the lowest.
    middle = 0.6 * 0.3 / 0.4 + 0.3 * 0.6 / 0.7
    probe = Answers([6, 3, 1], [0, 1, 2])
    assert_frequencies([0, middle, 1 - middle], "power_of_choice", probe, 1)


def test_ties_are_broken_evenly_whatever_the_size():
    assert_frequencies([1 / 3] * 3, "power_of_choice", Answers([1, 1, 98], [2, 2, 2]), 1, d=3)


@pytest.mark.parametrize("name", BY_LOSS)
def test_a_missing_loss_never_wins(name):
    assert cohorts(name, Answers(losses=[nan, 0.1, nan]), 2, d=3) == [[1]]


def test_stale_takes_unseen_clients_first():
    [cohort] = cohorts("power_of_choice_stale", Answers(losses=[9, inf, 1e30, inf, 1]), 3, d=5)
    assert sorted(cohort) == [1, 2, 3]


def test_afl_mixes_a_softmax_over_the_top_quarter_with_a_uniform_draw():
    softmax = np.array([0, 0, 0, 0, 0, 0, 1, e]) / (1 + e)
    probe = Answers(losses=[nan, 1, 2, 3, 4, 5, 100, 200])
    assert_frequencies(0.9 * softmax + 0.1 / 8, "afl", probe, 1)


def test_afl_starts_uniform_and_then_prefers_unseen_clients():
    assert_frequencies([0.25] * 8, "afl", Answers(losses=[inf] * 8), 2)
    assert cohorts("afl", Answers(losses=[5, 6, inf, 7]), 1, 5, uniform=0) == [[2]] * 5


def test_afl_fills_a_cohort_that_is_larger_than_its_top_quarter():
    for cohort in cohorts("afl", Answers(losses=range(8)), 6, 20):
        assert len(set(cohort)) == 6
        assert {6, 7} <= set(cohort)


def played(name, rounds, *overrides):
    small = ["model=logreg", "num_clients=8", "per_round=2", f"selection={name}"]
    server = byzlab.build([*small, *overrides]).server
    return [server.run_round() for _ in range(rounds)]


@pytest.mark.parametrize("name", option_names("selection"))
def test_every_client_is_reached_and_seeds_differ(name):
    # Clients hold different classes, so that the loss of one that is left out rises.
    first = [report.selected for report in played(name, 30, "partition=sorted")]
    assert set().union(*first) == set(range(8))
    assert [report.selected for report in played(name, 5, "partition=sorted", "seed=1")] != first[
        :5
    ]


@pytest.mark.parametrize(
    ("name", "probed_samples"),
    [("power_of_choice", 479), ("power_of_choice_batch", 32), ("power_of_choice_stale", 0)],
)
def test_a_probe_is_paid_for(name, probed_samples):
    [report] = played(name, 1, "num_clients=3", "selection.d=3")
    [loser] = {0, 1, 2} - set(report.selected)
    assert report.costs[loser] == {
        "bytes_read": 650 * 4 if probed_samples else 0,
        "bytes_written": 16 if probed_samples else 8,
        "local_computations": probed_samples * 2 * 640,
    }


def test_sizes_may_change_between_rounds():
    simulation = byzlab.build(["selection=data_size", "num_clients=2", "per_round=1"])
    shards = simulation.workload.data.shards
    for large in (0, 1, 1, 0):
        shards[large], shards[1 - large] = np.arange(1, 1437), np.arange(1)
        assert simulation.server.run_round().selected == [large]


@pytest.mark.parametrize("name", ["power_of_choice_stale", "afl"])
def test_reported_losses_survive_a_resume(name, resumes):
    resumes(f"selection={name}", "num_clients=6", "per_round=2", "rounds=9", after=5)


@pytest.mark.parametrize("d", [2, 21])
def test_d_lies_between_the_cohort_and_the_population(d):
    with pytest.raises(byzlab.InputError, match="between per_round = 3 and num_clients = 20"):
        byzlab.build(["selection=power_of_choice", "per_round=3", f"selection.d={d}"])


@pytest.mark.parametrize("name", ["data_size", "power_of_choice", "afl"])
def test_a_selection_without_a_choice_says_so(name, caplog):
    byzlab.build([f"selection={name}"])
    assert "set per_round" in caplog.text
