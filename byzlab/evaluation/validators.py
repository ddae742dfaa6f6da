"""What clients answer when a defence asks them to try a model on their own samples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from byzlab.data.dataset import Dataset
from byzlab.engines.function import ModelFunction


def class_losses(
    function: ModelFunction,
    weights: Tensor,
    dataset: Dataset,
    shards: Sequence[ArrayLike],
    per_class: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`[shards, classes]` mean losses on each class's first samples, and how many a shard used.

    A class that the shard lacks is NaN, and a loss that is not a number is infinite.
    """
    parts = [np.asarray(shard, int) for shard in shards]
    samples, shape = np.concatenate(parts), (len(parts), dataset.num_strata)
    if not len(samples):
        return np.full(shape, np.nan), np.zeros(len(parts), int)
    cells = np.repeat(np.arange(len(parts)) * shape[1], list(map(len, parts)))
    cells += dataset.strata(dataset.train)[samples]
    order = np.argsort(cells, kind="stable")
    order = order[np.arange(len(order)) - np.searchsorted(cells[order], cells[order]) < per_class]
    taken = dataset.train.take(samples[order])
    losses = function.objective.loss(function.predict(weights, taken.inputs), taken.labels)
    known = np.nan_to_num(losses.double().cpu().numpy(), nan=np.inf, posinf=np.inf)
    sums, sizes = (
        np.bincount(cells[order], each, np.prod(shape)).reshape(shape) for each in (known, None)
    )
    return sums / np.where(sizes > 0, sizes, np.nan), sizes.sum(axis=1)
