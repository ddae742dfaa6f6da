import numpy as np
import pytest
import torch

import byzlab
from byzlab.config.components import build
from byzlab.config.options import option_node
from byzlab.data.dataset import Dataset, Split
from byzlab.data.federated import divide

DRAWN = ["iid", "dirichlet", "sorted", "shards", "similarity", "quantity"]


def labelled(samples):
    split = Split(torch.zeros(samples, 1), torch.arange(samples) % 10)
    return Dataset(split, split, 10)


def partition(name, samples, clients, seed=0, **changes):
    node = {**option_node("partition", name), **changes}
    del node["holders"]
    rng = np.random.default_rng(seed)
    return build(node, "partition", dataset=labelled(samples), num_clients=clients, rng=rng)


def class_counts(shards):
    return np.stack([np.bincount(shard % 10, minlength=10) for shard in shards])


def assert_covers(shards, samples, min_size=1):
    assert np.array_equal(np.sort(np.concatenate(shards)), np.arange(samples))
    assert min(map(len, shards)) >= min_size


@pytest.mark.parametrize("name", DRAWN)
@pytest.mark.parametrize(("samples", "clients"), [(1003, 7), (40, 20), (30, 1)])
def test_every_sample_goes_to_exactly_one_client(name, samples, clients):
    shards = partition(name, samples, clients)
    assert len(shards) == clients
    assert_covers(shards, samples)


@pytest.mark.parametrize("name", DRAWN)
def test_the_seed_decides(name):
    first, again, other = (partition(name, 1000, 20, seed)[0].tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("bias", [0.0, 0.1, 0.5, 1.0])
def test_a_group_gets_the_bias_of_its_class_and_an_even_part_of_the_rest(bias):
    shards = partition("groups", 100_000, 30, bias=bias)
    assert_covers(shards, 100_000)
    of_group = np.where(np.eye(10), bias, (1 - bias) / 9)
    expected = of_group.repeat(3, axis=0) / 3
    assert class_counts(shards) / 10_000 == pytest.approx(expected, abs=0.015)


def test_groups_of_unequal_size_leave_no_client_empty():
    assert_covers(partition("groups", 40, 23), 40)


def test_groups_need_a_client_each():
    with pytest.raises(byzlab.InputError, match="not 10 classes and 9 clients"):
        partition("groups", 1000, 9)


def test_breast_cancer_is_split_as_in_fangs_paper_and_scaled_by_its_training_rows():
    data = build(option_node("dataset", "breast_cancer"), "dataset")
    assert (len(data.train), len(data.test), data.input_shape) == (455, 114, (30,))
    assert (data.train.labels.sum() + data.test.labels.sum(), data.class_names[1]) == (
        357,
        "benign",
    )
    deviation, mean = torch.std_mean(data.train.inputs, dim=0, correction=0)
    assert mean.abs().max() < 1e-5 and (deviation - 1).abs().max() < 1e-5


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize(
    ("clients", "alpha", "min_size"), [(100, 0.1, 1), (1000, 0.01, 1), (1000, 1e-6, 60)]
)
def test_extreme_dirichlet_leaves_no_client_short(clients, alpha, min_size, balance):
    options = {"alpha": alpha, "min_size": min_size, "balance": balance}
    assert_covers(partition("dirichlet", 60_000, clients, **options), 60_000, min_size)


@pytest.mark.parametrize("alpha", [0.5, 5.0])
def test_dirichlet_shares_have_the_distributions_variance(alpha):
    shares = class_counts(partition("dirichlet", 200_000, 200, alpha=alpha)) / 20_000
    assert shares.var() == pytest.approx((199 / 200**2) / (200 * alpha + 1), rel=0.2)


@pytest.mark.parametrize("balance", [False, True])
def test_balance_gives_nothing_more_to_a_client_with_its_even_share(balance):
    counts = class_counts(partition("dirichlet", 10_000, 20, alpha=0.3, balance=balance))
    was_full = counts.cumsum(axis=1)[:, :-1] >= 500
    assert was_full.any()
    assert counts[:, 1:][was_full].any() != balance


def test_sorted_gives_two_neighbours_each_class():
    expected = 50 * np.eye(10, dtype=int).repeat(2, axis=0)
    assert np.array_equal(class_counts(partition("sorted", 1000, 20)), expected)


def test_shards_give_each_client_two_runs_of_one_class():
    counts = class_counts(partition("shards", 1000, 20))
    assert {tuple(row[row > 0]) for row in counts} - {(50,)} == {(25, 25)}


@pytest.mark.parametrize(("share", "own_class"), [(0, 1.0), (0.3, 0.73), (1, 0.1)])
def test_similarity_runs_from_sorted_to_iid(share, own_class):
    counts = class_counts(partition("similarity", 50_003, 10, share=share))
    assert set(counts.sum(axis=1)) == {5000, 5001}
    assert np.trace(counts) / 50_003 == pytest.approx(own_class, abs=0.02)


def test_quantity_skews_sizes_and_not_labels():
    counts = class_counts(partition("quantity", 100_000, 10, min_size=1000))
    sizes = counts.sum(axis=1)
    assert sizes.max() > 10 * sizes.min() >= 10_000
    assert np.abs(counts / sizes[:, None] - 0.1).max() < 0.04


def test_the_first_clients_can_hold_the_data():
    overrides = ["partition=sorted", "partition.holders=10", "num_clients=15"]
    simulation = byzlab.build(overrides)
    data = simulation.workload.data
    assert_covers(data.shards, 1437)
    assert [len(shard) for shard in data.shards[10:]] == [1] * 5
    assert data.class_counts()[:10].argmax(axis=1).tolist() == list(range(10))
    assert simulation.step()["excluded"] == []


def test_test_samples_follow_each_clients_class_mix():
    data = byzlab.build(["partition=shards", "num_clients=10"]).workload.data
    assert_covers(data.test_shards, 360)
    for counts, shard in zip(data.class_counts(), data.test_shards, strict=True):
        tested = np.bincount(data.dataset.test.labels[shard], minlength=10)
        assert np.abs(tested - counts / 4).max() < 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("num_clients=1438", "exceeds the 1437 training samples"),
        ("partition.holders=21", "partition.holders = 21 exceeds the 20 clients"),
        ("partition.holders=0", "partition.holders should be greater"),
        ("partition=dirichlet partition.min_size=72", "min_size = 72 for 20 clients exceeds"),
        ("partition=shards partition.per_client=72", "needs 1440 training samples"),
        ("partition=natural", "needs a dataset that names its clients"),
        ("partition=natural num_clients=4", "needs a dataset that names its clients"),
    ],
)
def test_bad_settings(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build(overrides.split())


@pytest.mark.parametrize("parts", [[[0]], [[0], []], [[0], [10]], [[0], [-1]], [[0], [1.0]]])
def test_a_users_partition_is_checked(parts):
    with pytest.raises(byzlab.InputError, match="the partition"):
        divide(lambda **_: parts, labelled(10), 2, np.random.default_rng(0))
