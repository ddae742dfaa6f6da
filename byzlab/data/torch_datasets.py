"""Any torch `Dataset` of (input, label) pairs, read once into tensors."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from torch import Tensor, bfloat16
from torch.utils.data import IterableDataset

from byzlab.config.ranges import PositiveCount
from byzlab.data.dataset import Dataset
from byzlab.data.limits import check_fits
from byzlab.data.samples import TestShare, dataset_of
from byzlab.errors import InputError

_CHECKED_EVERY = 256  # items
_PAIR_BYTES = 100  # Python's own, for each item that is held


def from_torch(
    train: Any,
    test: Any = None,
    test_share: TestShare = None,
    numeric_labels: bool = False,
    num_classes: PositiveCount | None = None,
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
        num_classes,
        numeric_labels,
    )


def _pairs(dataset: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    name, length = type(dataset).__name__, 0
    items: Iterable[Any] = dataset
    if not isinstance(dataset, IterableDataset):
        if isinstance(dataset, str | dict) or not hasattr(dataset, "__len__"):
            raise InputError(f"dataset: a {name} is not a torch Dataset")
        length = len(dataset)
        items = map(dataset.__getitem__, range(length))
    pairs = []
    for at, item in enumerate(items):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise InputError(f"each item of {name} must be a pair (input, label)")
        pairs.append((_array(name, "input", item[0]), _array(name, "label", item[1])))
        if at % _CHECKED_EVERY == 0:  # An iterable one may never end.
            count = max(length, at + 1)
            check_fits(f"{count:,} items of {name}", count * (pairs[0][0].nbytes + _PAIR_BYTES))
    return pairs


def _array(source: str, part: str, value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        value = (value.float() if value.dtype == bfloat16 else value).numpy(force=True)
    with suppress(ValueError):  # parts of different shapes
        if not isinstance(value, Mapping):
            return np.array(value)  # A copy, since a dataset may hand out the same buffer again.
    raise InputError(
        f"each {part} of {source} must be one tensor, not a {type(value).__name__} of several: "
        "join them into one, and take it apart in the model"
    )
