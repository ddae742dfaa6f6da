"""From a config node to a dataset, which a sweep reads once per process."""

import json
from pathlib import Path

import torch

from byzlab.config.components import Node, build
from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset
from byzlab.data.torch_datasets import from_torch
from byzlab.errors import InputError

_KEPT = 2

Stamp = tuple[int, ...] | None

_loaded: dict[tuple[str, Path, torch.device, bool, bool, bool], tuple[Dataset, list[Stamp]]] = {}


def load_dataset(
    node: Node,
    data_dir: Path,
    device: torch.device,
    numeric_labels: bool = False,
    predicts_tokens: bool = False,
    is_double: bool = False,
) -> Dataset:
    key = json.dumps(node), data_dir, device, numeric_labels, predicts_tokens, is_double
    dataset, stamps = _loaded.pop(key, (None, None))
    if dataset is None or stamps != _stamps(dataset):
        try:
            dataset = _read(node, data_dir, numeric_labels, predicts_tokens, is_double).to(device)
        except (MemoryError, torch.OutOfMemoryError) as error:
            raise InputError("the dataset does not fit in memory: use a part of it") from error
    if dataset.files is not None:
        _loaded[key] = dataset, _stamps(dataset)
        for oldest in list(_loaded)[:-_KEPT]:
            del _loaded[oldest]
    return dataset


def _read(
    node: Node, data_dir: Path, numeric_labels: bool, predicts_tokens: bool, is_double: bool
) -> Dataset:
    wanted = {"numeric_labels": numeric_labels, "predicts_tokens": predicts_tokens}
    # Data that is generated or transformed at random is the same for every seed.
    with Keys(0).global_generators(torch.device("cpu"), "dataset"):
        made = build(node, "dataset", data_dir=data_dir, is_double=is_double, **wanted)
        dataset = (
            made if isinstance(made, Dataset) else from_torch(made, None, None, numeric_labels)
        )
    has_unknown_source = dataset.files is None and dataset.fingerprint is None
    return dataset.fingerprinted() if has_unknown_source else dataset


def _stamps(dataset: Dataset) -> list[Stamp]:
    found = (path.stat() if path.exists() else None for path in dataset.files or ())
    return [s and (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in found]
