"""From settings to the data, its partition and the initial model."""

import json
from functools import lru_cache
from pathlib import Path

import torch
from torch import nn

from byzlab.config.components import build
from byzlab.config.settings import Settings
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset
from byzlab.data.download import resolve_data_dir
from byzlab.data.federated import FederatedData
from byzlab.engines.dropout import key_dropout
from byzlab.engines.traits import inspect_model
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.runs.device import open_device


def load_workload(settings: Settings) -> Workload:
    keys, device = Keys(settings.seed), open_device(settings.device)
    node = json.dumps(settings.dataset)
    dataset = _dataset(node, resolve_data_dir(settings.data_dir), device)
    data = _partition(settings, dataset, keys)
    model = _model(settings, dataset, keys).to(device)
    return Workload(model, Layout(model), inspect_model(model, dataset), data, settings.local, keys)


@lru_cache(maxsize=2)  # A sweep loads its data once per process.
def _dataset(node: str, data_dir: Path, device: torch.device) -> Dataset:
    dataset = build(json.loads(node), "dataset", data_dir=data_dir)
    if not isinstance(dataset, Dataset):
        raise InputError(f"dataset._target_ gave a {type(dataset).__name__}, not a byzlab Dataset")
    return dataset.to(device)


def _partition(settings: Settings, dataset: Dataset, keys: Keys) -> FederatedData:
    wanted, samples = settings.num_clients, len(dataset.train)
    if wanted is None:
        raise InputError("num_clients must be set")
    if wanted > samples:
        raise InputError(f"num_clients = {wanted} exceeds the {samples} training samples")
    rng = keys.rng("partition")
    shards = build(settings.partition, "partition", dataset=dataset, num_clients=wanted, rng=rng)
    return FederatedData(dataset, list(shards), keys)


def _model(settings: Settings, dataset: Dataset, keys: Keys) -> nn.Module:
    sizes = {"input_shape": dataset.input_shape, "num_classes": dataset.num_classes}
    with keys.global_torch(torch.device("cpu"), "model"):
        model = build(settings.model, "model", **sizes)
    if not isinstance(model, nn.Module):
        raise InputError(f"model._target_ gave a {type(model).__name__}, not an nn.Module")
    key_dropout(model)
    return model
