"""Least squares on a few samples for each of three clients, and its gradients by the formula."""

import numpy as np
import torch

from byzlab.data.dataset import Dataset, Split

OWNERS = np.repeat(np.arange(3), [4, 5, 6])
_rng = np.random.default_rng(0)
X = torch.from_numpy(_rng.normal(size=(len(OWNERS), 6)))
Y = torch.from_numpy(_rng.normal(size=len(OWNERS)) + OWNERS)
SHARDS = [np.flatnonzero(client == OWNERS) for client in range(3)]
LR = 0.05
SETTINGS = [
    *("dataset=custom", f"dataset._target_={__name__}.data", "partition=natural", "model=linear"),
    *("objective=regression", "objective.mean=0", "objective.std=1", "precision=float64"),
    *(f"local.lr={LR}", "local.steps=1", "local.batch_size=2", "aggregator.weighting=uniform"),
]


def data():
    samples = Split(X, Y[:, None], OWNERS)
    return Dataset(samples, samples, 1)


def gradient(weights, samples):
    return 2 * X[samples].T @ (X[samples] @ weights - Y[samples]) / len(samples)


def full_gradients(weights):
    return torch.stack([gradient(weights, shard) for shard in SHARDS])


def batch(simulation, client, round_number):
    """As the manual says that batches are drawn."""
    rng = simulation.workload.keys.rng("batches", client, round_number)
    return rng.choice(SHARDS[client], 2, replace=False)


def top(rows, count):
    smallest_kept = rows.abs().sort(dim=1, descending=True).values[:, count - 1 : count]
    return rows * (rows.abs() >= smallest_kept)
