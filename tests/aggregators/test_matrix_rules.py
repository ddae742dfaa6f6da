"""Worked values and slow definitions for the rules that need only the matrix and its layout."""

import numpy as np
import pytest
import torch
from scipy.fft import dctn
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from torch import nn

import byzlab
from aggregators import create
from aggregators.bulyan import bulyan_picks
from aggregators.median import Median
from byzlab import InputError
from byzlab.config.components import resolve
from byzlab.config.composition import compose_config
from byzlab.config.options import option_node
from byzlab.core.layout import Layout

SEEDS = pytest.mark.parametrize("seed", range(4))


def matrix(rows):
    return torch.tensor(rows, dtype=torch.float64)


def generic(seed, n=11, d=39):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=d) + rng.normal(size=(n, d))) * rng.lognormal(0, 0.5, (n, 1))


def network():
    return nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 3)).double()  # 39 weights


def usual(values):
    return np.abs(values - np.median(values)) < np.std(values) - 1e-12


def clipped(rows, among=slice(None)):
    norms = np.linalg.norm(rows, axis=1)
    bound = np.sort(norms[among])[(len(norms[among]) - 1) // 2]
    return rows * np.minimum(1, bound / norms)[:, None]


@SEEDS
def test_lasa(seed):
    rows, parts = clipped(generic(seed, n=12)), Layout(network()).slices.values()
    in_matrix = np.r_[0:20, 24:36]
    for row in rows:
        row[in_matrix[np.argsort(-np.abs(row[in_matrix]))[int(32 * 0.7) - 1 :]]] = 0
    expected = []
    for layer in (rows[:, part] for part in parts):
        purity = (1 + np.sign(layer).sum(1) / np.abs(np.sign(layer)).sum(1)) / 2
        kept = usual(np.linalg.norm(layer, axis=1)) & usual(purity)
        expected += [*layer[kept if kept.any() else ~kept].mean(0)]
    np.testing.assert_allclose(create("lasa", model=network())(generic(seed, n=12)), expected)


def test_lasa_still_tests_norms_when_the_signs_have_no_deviation():
    defence = create("lasa", sparsity=0)
    assert defence(matrix([[3], [3], [3], [3], [0.1]])).item() == pytest.approx(3)
    assert defence.outcome.excluded == [4]


@SEEDS
def test_alignins(seed):
    rows, weights = generic(seed), generic(seed + 9)[0]
    majority = np.sign(np.sign(rows).sum(0))
    tops = np.argsort(-np.abs(rows))[:, :11]
    mpsa = np.array(
        [np.mean(np.sign(r[t]) == majority[t]) for r, t in zip(rows, tops, strict=True)]
    )
    kept = usual(1 - cdist(rows, [weights], "cosine")[:, 0]) & usual(mpsa)
    defence = create("alignins")
    np.testing.assert_allclose(defence(rows, weights=weights), clipped(rows, kept)[kept].mean(0))
    assert defence.outcome.excluded == np.flatnonzero(~kept).tolist()


def test_alignins_shares_tied_places_and_takes_no_step_without_a_row():
    defence = create("alignins", top=0.5)
    defence(matrix([[1, 1, 1, 1], [1, 1, 1, 1], [5, -1, -1, 1]]))
    assert defence.outcome.log["mpsa"] == pytest.approx({0: 1, 1: 1, 2: (1 + 1 / 3) / 2})
    assert not defence(matrix([[1, 0], [0, 1]]), weights=[1, 0]).any()


@pytest.mark.parametrize(
    "base", ["median", "trimmed_mean", "meamed", "krum", "multi_krum", "bulyan"]
)
def test_gas_batches_groups_as_it_would_take_them_singly(base):
    class Unknown(resolve(option_node("aggregator", base)["_target_"])):
        pass

    fast, slow = (create("gas", base=given, groups=7, f=2) for given in (base, Unknown()))
    assert torch.equal(fast(generic(0)), slow(generic(0)))
    assert fast.outcome.log["scores"] == pytest.approx(slow.outcome.log["scores"])


def test_gas_adds_the_groups_distances_unsquared():
    # From the median (0, 0), the last two rows are 3 + 3 and 5 + 0 away.
    defence = create("gas", base="median", groups=2, f=1)
    assert defence(matrix([[0, 0], [0, 0], [0, 0], [3, 3], [5, 0]])).tolist() == [1.25, 0]
    assert defence.outcome.log["scores"] == {0: 0, 1: 0, 2: 0, 3: 6, 4: 5}


@pytest.mark.parametrize(
    "base",
    ["history_guard", "fltrust", {"name": "centered_clipping", "tau": 1}, Median()],
    ids=["history", "root", "state", "instance"],
)
def test_gas_takes_any_base(base):
    rows = generic(0)
    rows[3] = 100
    defence = create("gas", base=base, groups=3, f=1)
    defence(rows, root_delta=rows[0])
    assert defence.outcome.excluded == [3]


def test_a_wrapper_names_its_base_s_limits():
    with pytest.raises(InputError, match=r"GradientSplitting gives its base .* n >= 4f \+ 3"):
        create("gas", f=2)(generic(0, n=9))
    with pytest.raises(InputError, match="did you mean 'krum'"):
        create("gas", base="krumm")


def test_a_base_s_code_and_settings_are_part_of_the_run():
    def rule(*overrides):
        return compose_config(["aggregator=gas", *overrides])["aggregator"]

    assert rule("aggregator.base=flame")["base"] == {
        **option_node("aggregator", "flame"),
        "name": "flame",
    }
    assert rule("aggregator.base={name:krum,power:4}")["base"]["power"] == 4
    assert rule("+aggregator@aggregator.base=krum") == rule("aggregator.base=krum")


def test_a_run_checks_whom_monna_trusts(caplog):
    with pytest.raises(InputError, match="trusts client 20, but there are 20"):
        byzlab.build(["aggregator=monna", "aggregator.trusted=20"])
    byzlab.build(["aggregator=monna", "attack=sign_flip", "num_byzantine=19", "f=1"])
    byzlab.build(
        ["aggregator=monna", "aggregator.trusted=1", "attack=sign_flip", "num_byzantine=19", "f=1"]
    )
    assert "which is an attacker" in caplog.text


def test_monna_follows_the_trusted_id_and_not_its_row():
    rows, defence = matrix([[0], [1], [4], [8], [9]]), create("monna", trusted=7, f=2)
    assert defence(rows, ids=[1, 2, 3, 4, 7]).item() == pytest.approx(7)
    assert defence(rows, ids=[7, 2, 3, 4, 1]).item() == pytest.approx(5 / 3)
    defence(matrix([[0], [3], [4], [5], [9]]))
    assert (defence.outcome.log["pivot"], defence.outcome.excluded) == ("median", [0, 4])


@SEEDS
def test_multi_metrics(seed):
    rows, weights = generic(seed), 30 * generic(seed + 9)[0]
    models = rows + weights
    norms = np.linalg.norm(models, axis=1)[:, None]
    pairs = (
        cdist(models, models, "cosine") ** 2,
        cdist(models, models, "cityblock"),
        norms - norms.T,
    )
    features = np.abs(pairs).sum(axis=2).T
    scores = np.array([x @ np.linalg.inv(np.cov(features.T)) @ x for x in features])
    defence = create("multi_metrics")
    np.testing.assert_allclose(defence(rows, weights=weights), rows[scores.argsort()[:3]].mean(0))
    np.testing.assert_allclose([*defence.outcome.log["scores"].values()], scores, 1e-5)


def test_freqfed_reads_only_the_low_triangle():
    def wave(i, j):
        spectrum = np.zeros((4, 6))
        spectrum[i, j] = 1
        return dctn(spectrum, type=3, norm="ortho").ravel()

    rows = np.array([wave(0, 1) + 0.01 * k * wave(1, 0) for k in (0, 1, 2, 3, 4, 2, 2)])
    rows[5] += 9 * wave(1, 2)
    rows[6] += 9 * wave(1, 1)
    defence = create("freqfed", model=nn.Linear(6, 4, bias=False).double())
    defence(rows)
    assert 6 in defence.outcome.excluded and 5 not in defence.outcome.excluded


@SEEDS
@pytest.mark.parametrize("released", [False, True])
def test_fedseca(seed, released):
    rows = generic(seed, n=10, d=41)
    rows[:2] *= -1
    votes = np.sign(np.sign(rows) @ np.sign(rows).T).sum(1).clip(min=0)
    bounds = np.sort(np.abs(clipped(rows)), axis=0)[4]
    cuts = np.quantile(np.abs(rows), 0.5, axis=1, keepdims=True)
    if released:
        sparse = rows.clip(-bounds, bounds) * (np.abs(rows) >= cuts)
    else:
        sparse = clipped(rows).clip(-bounds, bounds) * (np.abs(rows) > cuts)
    used = sparse * (votes @ np.sign(sparse if released else rows)) > 0
    expected = (sparse * used).sum(0) / used.sum(0).clip(min=1)
    defence = create("fedseca", sparsity=0.5, released=released, momentum=0.25)
    np.testing.assert_allclose(defence(rows), 0.75 * expected)
    np.testing.assert_allclose(defence(rows), (0.75 + 0.25 * 0.75) * expected)


def test_faba_moves_the_mean_after_each_removal():
    # From the first mean, 20, the furthest are 100 and -4. From the next, 0, it is 5.
    defence = create("faba", f=2)
    assert defence(matrix([[-4], [-1], [0], [5], [100]])).item() == pytest.approx(-5 / 3)
    assert defence.outcome.log["removed_at_distance"] == pytest.approx({4: 80, 3: 5})


@SEEDS
def test_huber_minimises_its_loss(seed):
    rows = generic(seed, d=3)

    def loss(centre):
        distances = np.linalg.norm(rows - centre, axis=1)
        return np.where(distances < 1.5, distances**2 / 2, 1.5 * distances - 1.5**2 / 2).sum()

    expected = minimize(loss, np.zeros(3)).x
    np.testing.assert_allclose(create("huber", threshold=1.5)(rows), expected, atol=1e-4)


def test_auror_gathers_coordinates_and_then_freezes_them():
    defence = create("auror", threshold=1, warmup=2)

    def excluded(client, coordinate, value):
        rows = torch.zeros(5, 3)
        rows[client, coordinate] = value
        defence(rows)
        return defence.outcome.excluded

    assert [excluded(0, 0, 1.5), excluded(1, 1, 1.5)] == [[0], [1]]
    assert [excluded(2, 2, 9), excluded(3, 0, 9), excluded(4, 0, 0.9)] == [[], [3], []]
    # The centres are 0.1 and 1.0, though the values span 1.2.
    fresh = create("auror", threshold=1)
    fresh(matrix([[0], [0.1], [0.2], [0.8], [1.2]]))
    assert fresh.outcome.log["indicative"] == 0


def test_sequential_clipping_moves_its_centre_after_each_bucket():
    defence = create("sequential_clipping", tau=1)
    assert defence(torch.full((9, 1), 10.0)).item() == pytest.approx(3)
    # Every bucket has one row of each stratum, and so moves by (1 + 0 - 1) / 3 along the centre.
    rows = matrix([[-1e9, 0], [0, 1e9], [1e9, 0]]).repeat_interleave(3, dim=0)
    defence = create("sequential_clipping", tau=1)
    defence(matrix([[1, 0]]))
    assert defence(rows).tolist() == pytest.approx([1, 1], abs=1e-6)
    assert len(defence.outcome.log["scores"]) == 9


def test_fednga():
    rows = matrix([[3, 4], [0, 1e30], [0, 0]])
    assert create("fednga", step=3)(rows).tolist() == pytest.approx([0.6, 1.8])


def test_sparsefed_carries_its_error_and_masks_its_momentum():
    defence, rows = create("sparsefed", k=1, bound=5, momentum=0.5), matrix([[30, 40], [3, 4]])
    # V and E are (3, 4); then (4.5, 4) and (7.5, 4); then (3, 6) and (3, 10).
    steps = [defence(rows).tolist() for _ in range(3)]
    np.testing.assert_allclose(steps, [[0, 4], [7.5, 0], [0, 10]])


def test_foundation_copies_the_row_furthest_from_the_extremes():
    defence = create("trimmed_mean", pre="foundation", f=1)
    assert defence(matrix([[0], [1], [2], [6], [10]])).item() == pytest.approx((1 + 2 + 3 * 6) / 5)
    assert defence.outcome.log["foundation_copied"] == 3


@pytest.mark.parametrize(("n", "f"), [(3, 0), (7, 1), (12, 1), (11, 2), (40, 9)])
@pytest.mark.parametrize("kind", ["generic", "ties", "scales"])
@pytest.mark.parametrize("compiled_from", [0, 1 << 60])
def test_bulyan_picks_as_rescoring_does(n, f, kind, compiled_from, monkeypatch):
    monkeypatch.setattr("aggregators.kernels.picks._COMPILED_FROM", compiled_from)
    rng = np.random.default_rng(n)
    rows = rng.integers(3, size=(20, n, 2)) if kind == "ties" else rng.normal(size=(20, n, 2))
    rows = rows * (10.0 ** rng.integers(-9, 30, (20, n, 1)) if kind == "scales" else 1.0)
    squared = ((rows[:, :, None] - rows[:, None]) ** 2).sum(axis=3)
    for distances, picked in zip(squared, bulyan_picks(squared, f), strict=True):
        rest = list(range(n))
        while len(rest) > 2 * f:
            k = max(1, len(rest) - f - 2)
            rest.remove(min(rest, key=lambda i: sum(sorted(distances[i, rest])[1 : k + 1])))
        assert np.flatnonzero(~picked).tolist() == rest


@pytest.mark.parametrize("name", ["lasa", "alignins", "gas", "multi_metrics", "fedseca", "faba"])
def test_wide_float32_rows_give_the_float64_answer(name):
    rows = torch.tensor(generic(0, d=30_000), dtype=torch.float32)
    expected = create(name, f=2)(rows.double()).float()
    assert (~torch.isclose(create(name, f=2)(rows), expected, atol=1e-5)).sum() <= 2
