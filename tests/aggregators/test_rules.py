"""Each rule on numbers small enough to work by hand."""

import math

import numpy as np
import pytest
import torch

from aggregators import Verdict, create

SEVEN = [5, 6, 14, 19, 20, 22, 29]


def matrix(values):
    return torch.tensor(values, dtype=torch.float64).reshape(len(values), -1)


def answer(name, values, **parameters):
    return create(name, **parameters)(matrix(values)).tolist()


@pytest.mark.parametrize(
    ("name", "parameters", "values", "expected"),
    [
        ("median", {}, [1, 2, 4, 100], [3]),
        ("trimmed_mean", {"f": 1}, [1, 2, 3, 4, 1e10], [3]),
        ("meamed", {"f": 1}, [1, 2, 4, 8, 100], [15 / 4]),
        ("meamed", {"f": 1}, [3, 2, 1], [1.5]),  # 1 and 3 tie, and the lower wins
        # Scores: 503, 430, 189, 135, 122, 126, 455.
        ("krum", {"f": 1}, SEVEN, [20]),
        ("krum", {"f": 1, "power": 4}, SEVEN, [22]),  # 6594 against 7874 for 20
        ("krum", {"f": 1, "neighbours": 5}, SEVEN, [14]),  # 270 against 304 for 19
        ("krum", {"f": 1, "neighbours": 1}, [7, 1, 0, 9], [1]),  # n = 2f + 2; lowest id of a tie
        ("multi_krum", {"f": 1}, SEVEN, [110 / 6]),
        ("multi_krum", {"f": 1, "m": 2}, SEVEN, [21]),
        # It picks 20, 22, 6, 14, 19, whose median is 19.
        ("bulyan", {"f": 1}, SEVEN, [(19 + 20 + 22) / 3]),
        # Of a convex quadrilateral, it is where the diagonals cross.
        ("geometric_median", {}, [[0, 0], [4, 0], [3, 3], [0, 1]], [0.8, 0.8]),
        ("geometric_median", {}, [1, 2, 3, 10, 11], [3]),  # The start is the row 2.
        ("geometric_median", {"start": "zero", "iterations": 1}, [1, 2, 4], [3 / 1.75]),
        ("geometric_median", {"start": "zero", "iterations": 1, "smoothing": 2}, [1, 2, 4], [2]),
        # Without the 6, diameter 5 and scatter 25; without a 0, diameter 6 and scatter 22.
        ("mda", {"f": 1}, [0, 0, 5, 5, 6], [2.5]),
        ("smea", {"f": 1}, [0, 0, 5, 5, 6], [4]),
        ("mda", {"f": 1}, [2, 1, 0], [1.5]),  # the lowest ids of a tie
        ("cge", {"f": 1}, [[3, 4], [0, -1], [-6, 0]], [1.5, 1.5]),
        # Projections 9, 4, 1, 36 leave weights of 27, 32, 35, 0 in 36.
        ("caf", {"f": 1}, [0, 1, 2, 9], [102 / 94]),
        ("caf", {}, [0, 1, 2, 9], [3]),
        ("sign_vote", {"step": 2}, [[1, -9, 1], [1, 1, -1], [-99, -1, 0]], [2, -2, 0]),
        ("robust_lr", {"f": 1}, [[1, 1], [2, 8], [3, -3]], [2, -2]),
        ("robust_lr", {"threshold": 1}, [[1, 1], [2, 8], [3, -3]], [2, 2]),
        # The top axis is the first, so the row that is odd in the second stays.
        ("dnc", {"f": 1}, [[0, 0], [0, 0], [0, 3], [9, 1]], [0, 1]),
        ("dnc", {"f": 1, "c": 2}, [0, 3, 4, 5, 13], [4]),
        # The line is 0, 1, 2, 3, 4, and only the 100 lies off it.
        ("residual", {"f": 1}, [0, 1, 2, 3, 100], [1.5]),
        ("weak_dp", {"bound": 5, "std": 0}, [[30, 40], [1, 0]], [2, 2]),
        # The median norm is 3, so the 30 and the 0.1 fail, and the 4 is clipped.
        ("signguard", {}, [0.1, 2, 3, 4, 30], [8 / 3]),
        ("signguard", {}, [1, 1, 1, 1, -1], [1]),
        ("mean", {"pre": {"clip": {"bound": 5}}}, [[30, 40], [1, 0]], [2, 2]),
        # floor(2 * 2 * 3 / 5) = 2 rows are clipped, to 3.
        ("mean", {"pre": "arc", "f": 2}, [1, 2, 3, -10, 20], [6 / 5]),
        # The rows become 1, 1, 1 and 13 / 3.
        ("mean", {"pre": "nnm", "f": 1}, [0, 1, 2, 10], [(3 + 13 / 3) / 4]),
    ],
)
def test_worked_value(name, parameters, values, expected):
    assert answer(name, values, **parameters) == pytest.approx(expected, abs=1e-5)


def test_the_mean_weighs_by_size_unless_told_not_to():
    rows = matrix([0, 10])
    assert create("mean")(rows, sizes=[9, 1]).item() == pytest.approx(1)
    assert create("mean", weighting="uniform")(rows, sizes=[9, 1]).item() == 5


def test_the_oracle_leaves_out_the_ids_that_it_is_told():
    assert create("oracle", malicious=[7])(matrix([1, 1e38, 3]), ids=[3, 7, 9]).item() == 2
    with pytest.raises(ValueError, match="malicious="):
        answer("oracle", [1])


def test_centered_clipping_starts_from_zero_and_then_from_its_last_answer():
    defence, rows = create("centered_clipping", tau=2, iterations=1), matrix([0, 1, 10])
    assert [defence(rows).item() for _ in range(2)] == pytest.approx([1, 4 / 3])
    assert answer("centered_clipping", [0, 1, 10], tau=2, iterations=2) == pytest.approx([4 / 3])


def test_clipped_clustering_clips_to_the_median_of_all_rounds():
    defence, rows = create("clipped_clustering"), matrix([1, 2, 4, -10])
    assert defence(rows).item() == pytest.approx((1 + 2 + 3) / 3)
    assert defence.outcome.verdicts[3] == Verdict.OUTLIER
    assert defence(10 * rows).item() == pytest.approx(10)  # of 1, 2, 4, 10, 10, 20, 40, 100


def test_dnc_excludes_huge_rows_that_share_a_direction():
    rows = torch.randn(11, 50)
    rows[[0, 4]] = 1e38
    defence = create("dnc", f=2, coordinates=10, iterations=3)
    defence(rows)
    assert defence.outcome.excluded == [0, 4]


def test_flame_clips_to_the_median_norm_of_all_rows():
    defence = create("flame", f=2, noise=0)
    assert defence(matrix([1, 2, 3, -100, -100])).item() == pytest.approx(2)  # unclipped
    assert defence.outcome.excluded == [3, 4]
    assert defence(matrix([-1, -2, 3, 100, 100])).item() == pytest.approx(3)


@pytest.mark.parametrize(
    ("name", "parameters", "deviation"),
    [("flame", {"noise": 0.01}, 0.01 * 100), ("weak_dp", {"bound": 100, "std": 0.5}, 0.5)],
)
def test_noise_has_the_stated_deviation_and_is_new_each_round(name, parameters, deviation):
    defence, rows = create(name, **parameters), torch.ones(5, 10_000)
    first, second = defence(rows) - 1, defence(rows) - 1
    assert first.std().item() == pytest.approx(deviation, rel=0.03)
    assert (first - second).std().item() == pytest.approx(deviation * math.sqrt(2), rel=0.03)


def test_fltrust_rescales_to_the_root_and_ignores_opposed_rows():
    defence = create("fltrust")
    delta = defence(matrix([[10, 0], [3, 4], [-1, 0], [0, 0]]), root_delta=[2, 0])
    assert delta.tolist() == pytest.approx([(2 + 0.6 * 1.2) / 1.6, 0.6 * 1.6 / 1.6])
    assert defence.outcome.excluded == [2, 3]
    assert defence(matrix([[-1, 0]]), root_delta=[2, 0]).tolist() == [0, 0]
    assert defence(torch.tensor([[1e-42, 0]]), root_delta=[2, 0]).tolist() == pytest.approx([2, 0])
    with pytest.raises(ValueError, match="root set"):
        defence(matrix([[1, 0]]))


def test_foolsgold_drops_sybils_and_pardons_a_client_that_resembles_them():
    # Client 2's cosine of 0.8 with the sybils is pardoned to 0.64; a_2 = 0.36 and a_3 = 1.
    defence = create("foolsgold", confidence=1)
    defence(matrix([[1, 0, 0], [2, 0, 0], [0.8, 0.6, 0], [0, 0, 1]]))
    assert defence.outcome.excluded == [0, 1, 2]  # ln(0.36 / 0.64) + 0.5 < 0
    # With a cosine of 0.7, a_2 = 0.51.
    defence = create("foolsgold")
    defence(matrix([[1, 0, 0], [2, 0, 0], [0.7, math.sqrt(0.51), 0], [0, 0, 1]]))
    weight = math.log(0.51 / 0.49) + 0.5
    expected = np.array([0, 0, weight, 1]) / (1 + weight)
    assert list(defence.outcome.weights.values()) == pytest.approx(expected)


def test_foolsgold_remembers_sybils_by_id():
    defence = create("foolsgold")
    defence(matrix([[1e4, 0, 0], [1e4, 0, 0], [0, 1, 0]]), ids=[5, 9, 2])
    defence(matrix([[0, 0, 1], [0, 1, 0], [0, -1, 0]]), ids=[7, 9, 5])
    assert defence.outcome.excluded == [5, 9]


def test_fldetector_finds_the_clients_that_a_quadratic_cannot_explain():
    rng = np.random.default_rng(0)
    # Honest clients differ far more from each other than the attackers' noise does.
    optima, model = 1 + 5 * rng.normal(size=(12, 30)), np.full(30, 100.0)
    defence, excluded = create("fldetector_no_restart", window=3, warmup=2, rest="mean"), []
    for number in range(12):
        ids = np.delete(np.arange(12), 4 + number % 8)
        deltas = 0.1 * (optima[ids] - model)
        deltas[:2] += 0.05 * rng.normal(size=(2, 30))
        model += defence(deltas, ids=ids).numpy()
        excluded.append(defence.outcome.excluded)
    assert excluded[:4] == [[]] * 4
    assert excluded[4] == [0, 1]
    assert defence.outcome.verdicts[10] == Verdict.BENIGN


def test_fldetector_removes_for_good_and_restarts_once():
    defence, sent = create("fldetector", window=1, warmup=0), []
    steps = torch.linspace(-1, 1, 21)[:, None]
    for number in range(6):
        sent.append(defence.broadcast(torch.tensor([number + 7.0])).item())
        rows = steps * number
        rows[[0, 20] if number == 3 else [1, 19]] *= 50 if number >= 3 else 1
        defence(rows)
        assert defence.outcome.excluded == ([0, 20] if number >= 3 else [])
    assert sent == [7, 8, 9, 10, 7, 12]
    assert defence(torch.ones(2, 1), ids=[0, 20]).item() == 0


@pytest.mark.parametrize(("warmup", "first"), [(0, 4), (3, 5)])
def test_a_run_that_ends_before_fldetector_judges_is_warned(warmup, first, run, caplog):
    early = ["aggregator=fldetector", f"aggregator.warmup={warmup}", "aggregator.window=2"]
    rows = (run(*early, f"rounds={first}").path / "rounds.jsonl").read_text().splitlines()
    assert ['"scores"' in row for row in rows] == [False] * (first - 1) + [True]
    assert "judges nobody" not in caplog.text
    run(*early, f"rounds={first - 1}")
    assert f"judges nobody in its first {first - 1} rounds" in caplog.text


def test_fldetector_accuses_nobody_when_errors_are_spread_evenly():
    defence = create("fldetector", window=1, warmup=0)
    steps = torch.linspace(-1, 1, 21)[:, None]  # Their median, and so the model, stays at zero.
    for number in range(3):
        defence(steps * number)
    assert defence.outcome.excluded == []
    steps[[0, 20]] *= 50
    defence(steps * 3)
    assert defence.outcome.excluded == [0, 20]


def test_bucketing_averages_a_new_partition_each_round_and_keeps_f():
    defence = create("krum", pre="bucketing", f=5, power=4)
    chosen = set()
    for _ in range(5):
        rows = torch.randn(25, 4)
        delta = defence(rows)
        bucket = tuple(c for c, weight in defence.outcome.weights.items() if weight)
        torch.testing.assert_close(delta, rows[list(bucket)].mean(dim=0))
        chosen.add(bucket)
    assert len(chosen) > 1 and max(map(len, chosen)) == 2
    with pytest.raises(ValueError, match="n = 12 and f = 5"):
        defence(torch.randn(24, 4))


def test_the_last_bucket_may_be_smaller():
    shares = create("mean", pre={"bucketing": {"s": 3}})(torch.eye(4))
    assert sorted(shares.tolist()) == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])


@pytest.mark.parametrize(
    ("name", "n", "f", "inequality"),
    [
        ("median", 4, 2, "n > 2f"),
        ("krum", 6, 2, r"n >= 2f \+ 3"),
        ("bulyan", 10, 2, r"n >= 4f \+ 3"),
        ("residual", 5, 2, r"n >= 2f \+ 2"),
        ("robust_lr", 3, 3, "n >= threshold = 4"),
        ("mda", 100, 20, "max_subsets = 100000"),
        ("smea", 100, 20, "max_subsets = 100000"),
    ],
)
def test_too_large_an_f_states_the_condition(name, n, f, inequality):
    with pytest.raises(ValueError, match=inequality):
        create(name, f=f)(torch.zeros(n, 2))
