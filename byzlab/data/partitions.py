"""Dividing the training set among clients. Every sample goes to exactly one client.

A partition takes `dataset`, `num_clients` and `rng`, and returns each client's sample numbers.
"""

import numpy as np

from byzlab.config.ranges import Positive
from byzlab.data.dataset import Dataset

Shards = list[np.ndarray]


def iid(dataset: Dataset, num_clients: int, rng: np.random.Generator) -> Shards:
    return np.array_split(rng.permutation(len(dataset.train)), num_clients)


def dirichlet(
    dataset: Dataset, num_clients: int, rng: np.random.Generator, alpha: Positive
) -> Shards:
    """Each class is dealt out in shares drawn from Dirichlet(alpha).

    A client left empty takes a sample from the largest one, so there is no retry loop.
    """
    labels = dataset.train.labels.cpu().numpy()
    owners = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        samples = rng.permutation(np.flatnonzero(labels == label))
        owners[samples] = deal(len(samples), rng.dirichlet(np.full(num_clients, alpha)))
    shards = shards_of(owners, num_clients)
    sizes = np.array([len(shard) for shard in shards])
    for empty in np.flatnonzero(sizes == 0):
        largest = int(sizes.argmax())
        shards[empty], shards[largest] = shards[largest][-1:], shards[largest][:-1]
        sizes[largest] -= 1
    return shards


def deal(count: int, shares: np.ndarray) -> np.ndarray:
    """An owner for each of `count` samples, in proportion to `shares` to within one sample."""
    bounds = np.rint(np.cumsum(shares) / shares.sum() * count).astype(np.int64)
    return np.repeat(np.arange(len(shares)), np.diff(bounds, prepend=0))


def shards_of(owners: np.ndarray, num_clients: int) -> Shards:
    sizes = np.bincount(owners, minlength=num_clients)
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])
