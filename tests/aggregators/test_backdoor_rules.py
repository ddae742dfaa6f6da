"""MARS, FedDLAD, MASA, FLARE, Snowball and FedREDefense, on cases worked out by hand."""

import math

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score
from torch import nn

import byzlab
from aggregators import create
from aggregators.feddlad import outlier_factors
from aggregators.flare import discrepancies
from aggregators.kernels.clusters import calinski_harabasz, seeded_means
from byzlab.objectives import Regression


def test_mars_scores_a_channel_by_its_spectral_norm_and_its_clients_batch_norm():
    model = nn.Sequential(nn.Conv2d(2, 2, (1, 2)), nn.BatchNorm2d(2), nn.Linear(1, 1))
    states = [{name: value.clone() for name, value in model.state_dict().items()} for _ in range(2)]
    for state, variance in zip(states, (4.0, 0.25), strict=True):
        state["0.weight"] = torch.tensor([[[[3.0, 0]], [[0, 4]]], [[[1, 0]], [[0, 0]]]])
        state["1.weight"], state["1.running_var"] = (
            torch.tensor([-2.0, 1]),
            torch.full((2,), variance),
        )
    defence = create("mars", model=model)
    defence(states, start=model.state_dict())
    assert defence.outcome.log["energies"] == pytest.approx({0: 4 * 2 / 2, 1: 4 * 2 / 0.5}, 1e-4)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_mars_drops_the_stronger_cluster_even_if_it_is_the_majority(scale):
    defence = create("mars")
    step = defence(scale * torch.tensor([[1.0], [1.2], [9], [9.1], [9.2]]))
    assert defence.outcome.excluded == [2, 3, 4] and step.item() == pytest.approx(1.1 * scale)
    defence(scale * torch.tensor([[1.0], [2], [3], [4], [5], [6]]))  # a gap of 4.5 radii
    assert defence.outcome.excluded == []


@pytest.mark.parametrize(
    ("values", "excluded"), [([1, 9], []), ([1, 1.2, 3], []), ([1, 1.2, 30], [2])]
)
def test_mars_asks_more_of_a_small_cohort(values, excluded):
    # Three rows have a radius of 0.2 / 3, and need 6 * 63.66 / 2.878 of those: a gap of 8.85.
    defence = create("mars")
    defence(torch.tensor(values, dtype=torch.float32)[:, None])
    assert defence.outcome.excluded == excluded


@pytest.mark.parametrize(("threshold", "excluded"), [(0.9, [2]), (1.1, [])])
def test_mars_takes_an_absolute_threshold(threshold, excluded):
    defence = create("mars", threshold=threshold)
    defence([[1.0], [1], [2]])
    assert defence.outcome.excluded == excluded


def test_a_connectivity_factor_weights_a_chains_first_links_most():
    # From 0, 1 and 4, the links are (1, 3), (1, 3) and (3, 1), and they count twice and once.
    factors = outlier_factors(np.array([[0.0], [1], [4]]))
    assert factors == pytest.approx([5 / 6, 5 / 6, 7 / 5])


def test_feddlad_clips_negates_and_pardons():
    rows = torch.tensor([[1.0, 0], [1, 0], [1, 0], [6, 8], [-2, 0]])
    defence = create("feddlad", reference=0.6, pardoned=0.2)
    # Clipped, the last two are (0.6, 0.8) and (-1, 0). The fences of the first column are 0.36 and
    # 1.24, so the last becomes (1, 0), and its cosine of 1 wins the one pardon.
    assert defence(rows).tolist() == pytest.approx([1, 0])
    assert defence.outcome.excluded == [3]
    # With two pardons, (0.6, -0.8) gets 0.6 / 1.6 of their two fifths.
    both = create("feddlad", reference=0.6, pardoned=0.4)(rows)
    assert both.tolist() == pytest.approx([0.85 + 0.15 * 0.6, 0.15 * -0.8])


def test_masa_sums_the_losses_of_gradient_ascent_from_fused_models():
    root = torch.ones(1, 1), torch.zeros(1, 1)  # The loss is w^2.
    given = {"model": nn.Linear(1, 1, bias=False), "root_data": root, "objective": Regression()}
    defence = create("masa", fusion=0.5, epochs=2, lr=0.25, **given)
    step = defence([[-3.0], [1], [1], [5]], weights=torch.ones(1))
    fused = np.array([0, 2, 2, 4])
    sums = dict(enumerate(fused**2 + (1.5 * fused) ** 2))
    assert defence.outcome.log["scores"] == pytest.approx(sums)
    assert defence.outcome.excluded == [3] and step.item() == pytest.approx(-1 / 3)


def test_the_discrepancy_leaves_out_each_kernels_own_diagonal():
    features = torch.tensor([[[0.0], [1]], [[0], [2]]], dtype=torch.float64)
    within, across = math.exp(-1) + math.exp(-4), (1 + math.exp(-4) + 2 * math.exp(-1)) / 4
    assert discrepancies(features)[0, 1] == pytest.approx(within - 2 * across)


def test_flare_votes_on_the_penultimate_layer_and_gives_everyone_some_weight():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 2, bias=False))
    root = torch.tensor([[1.0], [1]]), torch.zeros(2, dtype=torch.long)
    # Each votes for its one nearest: 1, 0, 1 and 2. The output layers don't count.
    rows = torch.tensor([[0.0, 9, 9], [0.1, -9, 0], [0.3, 9, 9], [1, 9, 9]])
    defence = create("flare", model=model, root_data=root)
    defence(rows, weights=torch.zeros(3))
    expected = torch.tensor([1.0, 2, 1, 0]).softmax(dim=0)
    assert list(defence.outcome.weights.values()) == pytest.approx(expected.tolist())


def test_seeded_means_and_their_score_are_scikit_learns():
    points, seeds = np.random.default_rng(0).normal(size=(30, 3)), [4, 0, 17]
    squared = np.square(points[:, None] - points).sum(axis=2)
    labels = seeded_means(squared, seeds)
    expected = KMeans(3, init=points[seeds], n_init=1, tol=0).fit_predict(points)
    assert labels.tolist() == expected.tolist()
    score = calinski_harabasz_score(points, expected)
    assert calinski_harabasz(squared, labels) == pytest.approx(score)


def test_snowball_elects_a_tenth_and_after_its_warm_up_adds_the_most_alike():
    rows = 0.01 * torch.randn(20, 30)
    rows[:4] = 10 * torch.randn(4, 30)
    small = {"epochs": 50, "tuning_epochs": 1, "hidden": 16, "latent": 2, "step": 0.2}
    defence = create("snowball", warmup=1, **small)
    for kept in (2, 10):
        defence(rows)
        assert len(defence.outcome.excluded) == 20 - kept
        assert defence.outcome.excluded[:4] == [0, 1, 2, 3]


def test_fedredefense_bans_for_good_what_no_training_gives_and_keeps_the_honest_samples():
    small = ["model=logreg", "num_clients=4", "local.steps=2", "aggregator.iterations=25"]
    attack = ["attack=gaussian", "attack.stop=1", "num_byzantine=3"]
    simulation = byzlab.build([*small, *attack, "aggregator=fedredefense"])
    first, second = simulation.step(), simulation.step()
    assert first["excluded"] == second["excluded"] == simulation.adversary.byzantine
    (honest,) = simulation.server.defence.rule.state["samples"]
    assert list(second["defence"]["errors"]) == [honest]
