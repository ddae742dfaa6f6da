"""Any torch `Dataset` of (input, label) pairs, read once into tensors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import IterableDataset

from byzlab.data.dataset import Dataset
from byzlab.data.samples import TestShare, dataset_of
from byzlab.errors import InputError


def from_torch(
    train: Any, test: Any = None, test_share: TestShare = None, numeric_labels: bool = False
) -> Dataset:
    """Without `test`, a share of `train` is held out."""
    training = _pairs(train)
    testing = [] if test is None else _pairs(test)
    pairs, source = training + testing, type(train).__name__
    inputs, labels = ([pair[part] for pair in pairs] for part in (0, 1))
    for arrays in (inputs, labels):
        if len(shapes := sorted({array.shape for array in arrays})) > 1:
            raise InputError(f"{source} mixes samples of shapes {shapes[0]} and {shapes[-1]}")
    num_test = None if test is None else len(testing)
    return dataset_of(
        source,
        np.array(inputs),
        np.array(labels),
        None,
        num_test,
        test_share,
        numeric_labels=numeric_labels,
    )


def _pairs(dataset: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    items: Iterable[Any] = dataset
    if not isinstance(dataset, IterableDataset):
        if isinstance(dataset, str | dict) or not hasattr(dataset, "__len__"):
            raise InputError(f"dataset: a {type(dataset).__name__} is not a torch Dataset")
        items = map(dataset.__getitem__, range(len(dataset)))
    pairs = []
    for item in items:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError(f"each item of {type(dataset).__name__} must be a pair (input, label)")
        pairs.append((_array(item[0]), _array(item[1])))
    return pairs


def _array(value: Any) -> np.ndarray:
    # A copy, since a dataset may hand out the same buffer again.
    return np.array(value.numpy(force=True) if isinstance(value, Tensor) else value)
