"""Any torch or Hugging Face `Dataset`: read once into tensors, or lazily."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, IterableDataset

from byzlab.config.components import Node, locate
from byzlab.config.ranges import PositiveCount
from byzlab.data.dataset import Dataset
from byzlab.data.lazy import LazyRows
from byzlab.data.limits import check_fits
from byzlab.data.samples import TestShare, as_inputs, dataset_of, preprocessing_of
from byzlab.errors import InputError, unknown

_CHECKED_EVERY = 256  # items
_TRIED_TWICE = 32  # items
_PAIR_BYTES = 100  # Python's own, for each item that is held

Pair = tuple[np.ndarray, np.ndarray]


def from_torch(
    train: Any,
    test: Any = None,
    test_share: TestShare = None,
    numeric_labels: bool = False,
    num_classes: PositiveCount | None = None,
    lazy: bool = False,
    collate: Node | None = None,
    input_key: str | None = None,
    label_key: str = "label",
) -> Dataset:
    """Without `test`, a share of `train` is held out.

    `train` may be a partitioner of Flower Datasets, whose partitions are then natural clients.
    """
    if collate is not None and not lazy:
        raise InputError("dataset.collate makes each batch as it is read: set dataset.lazy=true")
    join = None if collate is None else locate(collate, "dataset.collate")
    form = _Form(type(train).__name__, input_key, label_key, join)
    is_divided = hasattr(train, "load_partition")
    parts = (
        [train.load_partition(at) for at in range(train.num_partitions)] if is_divided else [train]
    )
    parts += [] if test is None else [test]
    digest, inputs, labels = sha256(), [], []
    sizes: list[int] = []
    for part in parts:
        for values, label in form.pairs(part, lazy):
            labels.append(label)
            if lazy:
                digest.update(f"{values.dtype}{values.shape}".encode() + values.tobytes())
            else:
                inputs.append(values)
        sizes.append(len(labels) - sum(sizes))
    dataset = dataset_of(
        form.source,
        np.arange(len(labels)) if lazy else form.stacked(inputs),
        form.stacked(labels),
        np.repeat(np.arange(len(parts)), sizes) if is_divided else None,
        None if test is None else sizes[-1],
        test_share,
        num_classes,
        numeric_labels,
    )
    if not lazy:
        return dataset
    digest.update(str(dataset.fingerprinted().fingerprint).encode())
    return replace(_read_lazily(dataset, parts, form), fingerprint=digest.hexdigest()[:12])


def _read_lazily(numbered: Dataset, parts: Sequence[Any], form: "_Form") -> Dataset:
    """`numbered` has the items' numbers for inputs."""
    items: ConcatDataset[Any] = ConcatDataset(parts)

    def read(numbers: np.ndarray) -> Tensor:
        raw = form.batch([items[at] for at in numbers.tolist()])
        return torch.from_numpy(as_inputs(form.source, raw))

    like = read(np.array([0]))
    train, test = (
        replace(split, inputs=LazyRows.of(read, split.inputs[:, 0].numpy(), like))
        for split in (numbered.train, numbered.test)
    )
    steps = preprocessing_of(form.batch([items[0]]))
    irregular = None
    if form.collate is not None:
        irregular = "dataset.collate may give batches any shape"
    else:  # Indexing keys the global generators alike each time.
        tried = np.linspace(0, len(train) - 1, _TRIED_TWICE, dtype=int)
        if not torch.allclose(train.inputs[tried], train.inputs[tried], 0, 0, equal_nan=True):
            irregular = "what the dataset gives depends on the order in which it is read"
    return replace(numbered, train=train, test=test, preprocessing=steps, irregular=irregular)


@dataclass(frozen=True)
class _Form:
    """Where an item's input and label are, and how items become a batch."""

    source: str
    input_key: str | None
    label_key: str
    collate: Callable[[list[Any]], Any] | None

    def pairs(self, dataset: Any, lazy: bool) -> Iterator[Pair]:
        name, length = type(dataset).__name__, 0
        items: Iterable[Any] = dataset
        if not isinstance(dataset, IterableDataset):
            if isinstance(dataset, str | dict) or not hasattr(dataset, "__len__"):
                raise InputError(f"dataset: a {name} is not a torch Dataset")
            length = len(dataset)
            items = map(dataset.__getitem__, range(length))
        elif lazy:
            raise InputError(f"dataset.lazy picks samples by number, and {name} is iterable only")
        for at, item in enumerate(items):
            values = self.batch([item])[0] if self.collate else self._array(item, "input")
            if at == 0:
                shape = values.shape
            if values.shape != shape and not self.collate:
                self.stacked([np.broadcast_to(0, shape), values])
            if at % _CHECKED_EVERY == 0:  # An iterable one may never end.
                count, each = max(length, at + 1), _PAIR_BYTES + (0 if lazy else values.nbytes)
                remedy = "use a part of it" + ", or dataset=torch with dataset.lazy=true" * (
                    not lazy
                )
                check_fits(f"{count:,} items of {name}", count * each, remedy)
            yield values, self._array(item, "label")

    def batch(self, items: list[Any]) -> np.ndarray:
        if self.collate is None:
            return self.stacked([self._array(item, "input") for item in items])
        own, batch = [self._array(item, "label") for item in items], self.collate(items)
        inputs, labels = (self._array(batch, part) for part in ("input", "label"))
        if inputs.shape[:1] != (len(items),) or not np.array_equal(
            labels.ravel(), np.ravel(own).astype(labels.dtype)
        ):
            raise InputError(
                "dataset.collate must give a row of inputs for each item, and the items' own "
                "labels, in the order in which it got them"
            )
        return inputs

    def stacked(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        if len(shapes := sorted({array.shape for array in arrays})) > 1:
            raise InputError(
                f"{self.source} mixes samples of shapes {shapes[0]} and {shapes[-1]}: "
                "pad them, in the dataset or in dataset.collate"
            )
        return np.array(arrays)

    def _array(self, item: Any, part: str) -> np.ndarray:
        value = self._field(item, part)
        if isinstance(value, Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        with suppress(ValueError):  # parts of different shapes
            if not isinstance(value, Mapping):
                return np.array(value)  # A copy, since a dataset may reuse its buffer.
        raise InputError(
            f"each {part} of {self.source} must be one tensor, not a {type(value).__name__} of "
            "several: join them, in the dataset or in dataset.collate, and part them in the model"
        )

    def _field(self, item: Any, part: str) -> Any:
        if not isinstance(item, Mapping):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise InputError(f"each item of {self.source} must be a pair (input, label)")
            if (self.input_key, self.label_key) != (None, "label"):
                raise InputError("dataset.input_key and label_key have no effect on pairs")
            return item[part == "label"]
        others = [key for key in item if key != self.label_key]
        if part == "input" and self.input_key is None and len(others) != 1:
            raise InputError(f"set dataset.input_key and label_key to two of {', '.join(item)}")
        key = self.label_key if part == "label" else self.input_key or others[0]
        if key not in item:
            raise unknown(f"dataset.{part}_key", key, item)
        return item[key]
