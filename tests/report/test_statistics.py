import numpy as np
import pytest
from scipy import stats

from byzlab import InputError
from byzlab.report import table
from byzlab.report.statistics import PairedTest, clearly_better, with_holm

# The seeds differ by far more than the methods do, which only a paired test sees through.
SEEDS = np.array([0.50, 0.70, 0.60, 0.80, 0.90])
METHODS = {
    "best": SEEDS,
    "steadily_lower": SEEDS - [0.010, 0.011, 0.009, 0.012, 0.010],
    "erratic": SEEDS - [0.10, -0.05, 0.08, -0.04, 0.06],
}


@pytest.fixture
def three(add, results):
    for name, values in METHODS.items():
        order = reversed(range(5)) if name == "best" else range(5)  # Pairs go by seed, not folder.
        for seed in order:
            add(name, accuracy=values[seed].item(), seed=seed)
    return results


def by_method(shown, column):
    return shown.to_frame().set_index("aggregator")[column].to_dict()


def test_bold_ends_at_the_first_that_is_clearly_worse(three, add):
    """`erratic` can't be told from the best, but its mean is below that of one that can."""
    for seed, value in enumerate(SEEDS - [0.02, -0.02, 0.01, -0.01, 0.01]):
        add("near", accuracy=value.item(), seed=seed)
    shown = table(three)
    assert [name for name, bold in by_method(shown, "best").items() if bold] == ["best", "near"]
    assert "paired by seed, with Holm's correction over all pairs, at the 5% level" in repr(shown)
    assert sum(by_method(table(three, bold="best"), "best").values()) == 1


@pytest.mark.parametrize(("methods", "seeds"), [(2, 2), (5, 3), (30, 2), (30, 5)])
def test_equal_methods_are_told_apart_at_most_one_time_in_twenty(methods, seeds):
    rng, tables = np.random.default_rng(0), 400
    spreads = np.linspace(0.5, 3, methods)[:, None]
    found = sum(
        bool(clearly_better({m: dict(enumerate(v)) for m, v in enumerate(values)}, 1e-3, 0.05))
        for values in (rng.normal(size=(tables, methods, seeds)) * spreads).tolist()
    )
    assert 0.015 < found / tables < 0.05 + 0.022  # two standard errors of the simulation


def test_a_test_against_a_method_agrees_with_scipys(three):
    shown = table(three, against="best")
    low, high = (stats.ttest_rel(METHODS[m], SEEDS).pvalue for m in ("steadily_lower", "erratic"))
    frame = shown.to_frame().set_index("aggregator").loc[["steadily_lower", "erratic"]]
    np.testing.assert_allclose(frame.p_value, [low, high])
    np.testing.assert_allclose(frame.p_holm, [2 * low, high])
    np.testing.assert_allclose(frame.difference, [-1.04, -3.0])
    assert "| steadily_lower | 69.0 ± 15.8↓ |" in shown.to_markdown()
    assert shown.to_markdown().count("↓") == 2  # and in the caption


def test_an_arrow_means_better_where_lower_is_better(add, results):
    for seed in range(3):
        add("a", seed=seed, loss=1.0 + seed), add("b", seed=seed, loss=0.5 + 1.01 * seed)
    assert "↑**" in table(results, metric="loss", against="a").to_markdown()


def test_one_test_sample_more_on_two_seeds_is_no_finding(add, results):
    for seed, correct in enumerate([320, 330]):
        (
            add("a", accuracy=correct / 360, seed=seed),
            add("b", accuracy=(correct + 1) / 360, seed=seed),
        )
    # t = 0.278 / (0.1 / sqrt(2)) = 3.93, and with one degree of freedom p = 2 atan(1 / t) / pi.
    assert by_method(table(results, against="a"), "p_value")["b"] == pytest.approx(0.1587, abs=1e-4)


def test_holms_correction_steps_down_and_never_falls():
    family = [PairedTest(0, p) for p in (0.04, 0.01, 0.03, 0.005, 0.6)]
    assert [test.p_holm for test in with_holm(family)] == pytest.approx(
        [0.09, 0.04, 0.09, 0.025, 0.6]
    )


def test_the_interval_is_students(add, results):
    for seed, accuracy in enumerate([0.5, 0.6, 0.7]):
        add(accuracy=accuracy, seed=seed)
    # t(0.975, 2) = 4.303 and t(0.95, 2) = 2.920, times 10 / sqrt(3)
    assert "60.0 ± 24.8" in repr(table(results, interval=True))
    at_ninety = repr(table(results, interval=True, alpha=0.1))
    assert "60.0 ± 16.9" in at_ninety and "90% confidence interval" in at_ninety


def test_one_seed_names_no_winner_and_says_why(add, results):
    add("a", accuracy=0.9), add("b", accuracy=0.1)
    text = table(results).to_markdown()
    assert "**" not in text and "Nothing is in bold: it takes two shared seeds" in text
    with pytest.raises(InputError, match="shares two seeds"):
        table(results, against="a")


def test_mean_ranks_share_ties_and_skip_what_a_method_lacks(add, results):
    scores = {"x": (0.9, 0.8, 0.7), "y": (0.5, 0.6, 0.6), "z": (0.1, 0.9)}
    for attack, accuracies in scores.items():
        add("oracle", attack, 1.0)
        for name, accuracy in zip("abc", accuracies, strict=False):
            add(name, attack, accuracy)
    for layout in (("aggregator", "attack"), ("attack", "aggregator")):
        frame = table(results, *layout, ranks=True).to_frame().query("attack == 'mean rank'")
        np.testing.assert_array_equal(frame["mean"], [2, 1.75, 2.25, np.nan])


def test_a_method_of_several_keys_is_named_by_all_that_are_not_none(add, results):
    for seed in range(2):
        for name, pre, accuracy in [("a", "none", 0.5), ("a", "nnm", 0.6), ("b", "nnm", 0.8)]:
            add(name, accuracy=accuracy, seed=seed, settings={"pre.name": pre})
    assert table(results, against="a").reference == {"aggregator": "a", "pre": "none"}
    assert table(results, against="a,nnm").reference == {"aggregator": "a", "pre": "nnm"}
    with pytest.raises(InputError, match="choose a,nnm or b,nnm"):
        table(results, against="nnm")


def test_the_caption_states_what_the_runs_share(add, results):
    shared = {"model.name": "lenet", "dataset.name": "mnist", "per_round": 5}
    add(settings=shared | {"num_byzantine": 0}), add(attack="alie", settings=shared)
    assert (
        "Set-up: MNIST, IID partition, LeNet model, 10 clients (5 a round), 2 attackers, 4 rounds."
    ) in table(results).to_latex()
    add("krum", "alie", settings=shared | {"num_clients": 30})
    assert "clients" not in table(results).sheet(paper=True).caption


GREEDY = """
import time, torch
from byzlab import Aggregator

class Greedy(Aggregator):
    def aggregate(self, updates, context):
        time.sleep(0.05)
        torch.ones(50_000_000)  # 200 MB
        return updates.deltas.mean(dim=0)
"""


def test_a_defences_time_and_memory_are_its_own_runs(run, tmp_path, monkeypatch):
    (tmp_path / "greedy.py").write_text(GREEDY)
    monkeypatch.syspath_prepend(tmp_path)
    small = "rounds=3", "model=logreg", "num_clients=2"
    run(*small, "seed=1")  # It loads the kernels.
    greedy = run(*small, "aggregator=median", "aggregator._target_=greedy.Greedy").summary
    modest = run(*small).summary
    assert greedy["aggregation_seconds"] > 0.05 > modest["aggregation_seconds"]
    if greedy["peak_memory_mb"] is not None:
        assert greedy["peak_memory_mb"] - modest["peak_memory_mb"] == pytest.approx(200, abs=40)
