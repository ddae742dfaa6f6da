"""Dividing the training set among clients. Except under `identical`, no sample is held twice.

A partition takes `dataset`, `num_clients` and `rng`, and returns each client's sample numbers.
"""

import heapq

import numpy as np

from byzlab.config.ranges import Count, Positive, PositiveCount, Share
from byzlab.data.dataset import Dataset
from byzlab.errors import InputError

Shards = list[np.ndarray]

NAMED_CLIENTS = "a dataset that names its clients, such as femnist or a CSV with a client_column"


def iid(dataset: Dataset, num_clients: int, rng: np.random.Generator) -> Shards:
    return np.array_split(rng.permutation(len(dataset.train)), num_clients)


def identical(dataset: Dataset, num_clients: int) -> Shards:
    """Every client holds all the samples, as proofs for homogeneous data assume."""
    return [np.arange(len(dataset.train))] * num_clients


def dirichlet(
    dataset: Dataset,
    num_clients: int,
    rng: np.random.Generator,
    alpha: Positive,
    min_size: PositiveCount = 1,
    balance: bool = False,
) -> Shards:
    """Each class is dealt out in shares drawn from Dirichlet(alpha).

    With `balance`, a client that has the average size gets none of later classes.
    """
    labels = _strata(dataset)
    owners, sizes = np.empty(len(labels), np.int64), np.zeros(num_clients, np.int64)
    limit = len(labels) / num_clients if balance else np.inf
    for label in np.unique(labels):
        samples = rng.permutation(np.flatnonzero(labels == label))
        # Drawing for these alone equals zeroing the others' shares, and can't leave 0 / 0.
        takers = np.flatnonzero(sizes < limit)
        owners[samples] = takers[deal(len(samples), rng.dirichlet(np.full(len(takers), alpha)))]
        sizes += np.bincount(owners[samples], minlength=num_clients)
    return top_up(shards_of(owners, num_clients), min_size, rng)


def label_sorted(dataset: Dataset, num_clients: int, rng: np.random.Generator) -> Shards:
    """The samples in label order, cut into equal parts."""
    return similarity(dataset, num_clients, rng, share=0.0)


def by_class(
    dataset: Dataset, num_clients: int, rng: np.random.Generator, without: list[Count] | None = None
) -> Shards:
    """Whole classes, dealt to the clients in turn."""
    classes, labels = np.unique(_strata(dataset), return_inverse=True)
    if max(without or [0]) >= num_clients:
        raise InputError(f"partition.without names a client past the last, {num_clients - 1}")
    takers = np.setdiff1d(np.arange(num_clients), without or [])
    if not 0 < len(takers) <= len(classes):
        raise InputError(
            f"partition=by_class has {len(classes)} classes for {len(takers)} clients: "
            "lower num_clients, or use partition=sorted"
        )
    return top_up(shards_of(takers[labels % len(takers)], num_clients), 1, rng)


def label_shards(
    dataset: Dataset, num_clients: int, rng: np.random.Generator, per_client: PositiveCount
) -> Shards:
    """Each client draws `per_client` equal slices of the sorted samples (McMahan et al., 2017)."""
    count = num_clients * per_client
    if count > len(dataset.train):
        raise InputError(
            f"partition.per_client = {per_client} needs {count} training samples, "
            f"and there are {len(dataset.train)}"
        )
    runs = label_sorted(dataset, count, rng)
    hands = rng.permutation(count).reshape(num_clients, per_client)
    return [np.concatenate([runs[run] for run in hand]) for hand in hands]


def similarity(
    dataset: Dataset, num_clients: int, rng: np.random.Generator, share: Share
) -> Shards:
    """`share` of each client's samples are random, and the rest a slice of the sorted ones."""
    labels = _strata(dataset)
    mixed, rest = np.split(rng.permutation(len(labels)), [round(share * len(labels))])
    in_order = rest[np.argsort(labels[rest], kind="stable")]
    # Dealt in turn, so that the two parts' remainders don't fall to the same clients.
    turns = np.arange(len(labels)) % num_clients
    owners = np.empty(len(labels), np.int64)
    owners[mixed], owners[in_order] = turns[: len(mixed)], np.sort(turns[len(mixed) :])
    return shards_of(owners, num_clients)


def groups(dataset: Dataset, num_clients: int, rng: np.random.Generator, bias: Share) -> Shards:
    """Each class has a group of clients, which gets each of its samples with probability `bias`.

    Any other sample goes to one of the other groups, and within a group to any client, at random.
    Fang et al., USENIX Security 2020.
    """
    classes, labels = np.unique(_strata(dataset), return_inverse=True)
    if not 2 <= (count := len(classes)) <= num_clients:
        raise InputError(
            f"partition=groups needs two classes or more and a client for each, "
            f"not {count} classes and {num_clients} clients"
        )
    strays = rng.random(len(labels)) >= bias
    group = (labels + strays * rng.integers(1, count, len(labels))) % count
    firsts = np.arange(count + 1) * num_clients // count
    owners = rng.integers(firsts[group], firsts[group + 1])
    return top_up(shards_of(owners, num_clients), 1, rng)


def quantity(
    dataset: Dataset,
    num_clients: int,
    rng: np.random.Generator,
    alpha: Positive,
    min_size: PositiveCount = 1,
) -> Shards:
    """Random samples, in amounts drawn from Dirichlet(alpha)."""
    owners = deal(len(dataset.train), rng.dirichlet(np.full(num_clients, alpha)))
    return top_up(shards_of(rng.permutation(owners), num_clients), min_size, rng)


def natural(dataset: Dataset, num_clients: int) -> Shards:
    """The clients that the data names."""
    if dataset.train.owners is None:
        raise InputError(f"partition=natural needs {NAMED_CLIENTS}")
    if num_clients != dataset.num_owners:
        raise InputError(
            f"partition=natural gives the data's {dataset.num_owners} clients, not {num_clients}: "
            "leave num_clients null, and set per_round to train fewer"
        )
    return shards_of(dataset.train.owners, num_clients)


def top_up(shards: Shards, min_size: int, rng: np.random.Generator) -> Shards:
    """Bring each client to `min_size` with samples of the largest, in place of a retry loop."""
    sizes = np.array([len(shard) for shard in shards])
    if min_size * len(shards) > sizes.sum():
        raise InputError(
            f"partition.min_size = {min_size} for {len(shards)} clients exceeds "
            f"the {sizes.sum()} training samples"
        )
    largest = [(-size, client) for client, size in enumerate(sizes.tolist())]
    heapq.heapify(largest)
    takers = np.repeat(np.arange(len(shards)), np.maximum(min_size - sizes, 0))
    held = [rng.permutation(shard).tolist() for shard in shards]
    for taker in takers:
        minus_size, giver = largest[0]
        held[taker].append(held[giver].pop())
        heapq.heapreplace(largest, (minus_size + 1, giver))
    return [np.sort(samples) for samples in held]


def deal(count: int, shares: np.ndarray) -> np.ndarray:
    """An owner for each of `count` samples, in proportion to `shares` to within one sample."""
    bounds = np.rint(np.cumsum(shares) / shares.sum() * count).astype(np.int64)
    return np.repeat(np.arange(len(shares)), np.diff(bounds, prepend=0))


def shards_of(owners: np.ndarray, num_clients: int) -> Shards:
    sizes = np.bincount(owners, minlength=num_clients)
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])


def _strata(dataset: Dataset) -> np.ndarray:
    if dataset.num_strata == 1:
        raise InputError(
            "this partition skews by class, and sequences of tokens have none: "
            "use partition=natural, quantity or iid"
        )
    return dataset.strata(dataset.train)
