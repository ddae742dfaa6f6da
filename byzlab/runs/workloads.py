"""From settings to the data, its partition and the initial model."""

from functools import partial

import torch
from torch import nn

from byzlab.algorithms.base import build_algorithm, payload_sizes
from byzlab.config.components import build, call, parameters_of
from byzlab.config.settings import Settings
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset
from byzlab.data.download import resolve_data_dir
from byzlab.data.federated import FederatedData, divide
from byzlab.data.loading import load_dataset
from byzlab.data.partitions import NAMED_CLIENTS
from byzlab.engines.choice import choose_program
from byzlab.engines.dropout import key_dropout
from byzlab.engines.traits import inspect_model
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.models.inputs import typed_for
from byzlab.objectives import Objective
from byzlab.runs.device import open_device
from byzlab.runs.memory import model_within_memory
from byzlab.runs.stored_model import load_stored_model


def load_workload(settings: Settings) -> Workload:
    keys, device = Keys(settings.seed), open_device(settings.device)
    objective = build(settings.objective, "objective")
    if not isinstance(objective, Objective):
        raise InputError(f"{type(objective).__name__} must subclass byzlab.objectives.Objective")
    data_dir = resolve_data_dir(settings.data_dir)
    loaded = load_dataset(settings.dataset, data_dir, device, objective.numeric_labels)
    dataset = call(
        lambda: objective.prepare(loaded), {}, f"objective={settings.objective.get('name')}"
    )
    model = _model(settings, dataset, keys).to(device)
    dataset = typed_for(model, dataset)
    data = _partition(settings, dataset, keys)
    layout, traits = Layout(model), inspect_model(model, dataset.train, objective)
    program = choose_program(settings.engine, model, layout, dataset.train.inputs)
    sizes = payload_sizes(build_algorithm(settings.algorithm), layout.read(model).weights)
    local, finetune = settings.local, settings.finetune
    return Workload(
        model, layout, objective, traits, data, local, finetune, keys, program, max(sizes)
    )


def _partition(settings: Settings, dataset: Dataset, keys: Keys) -> FederatedData:
    num_clients = settings.num_clients or dataset.num_owners
    if num_clients is None:
        raise InputError(f"partition=natural, like num_clients=null, needs {NAMED_CLIENTS}")
    node = dict(settings.partition)
    shards = call(
        divide,
        {"holders": node.pop("holders", None)},
        "partition",
        partition=partial(build, node, "partition"),
        dataset=dataset,
        num_clients=num_clients,
        rng=keys.rng("partition"),
    )
    return FederatedData(dataset, shards, keys)


def _model(settings: Settings, dataset: Dataset, keys: Keys) -> nn.Module:
    sizes = {"input_shape": dataset.input_shape, "num_classes": dataset.num_classes}
    with keys.global_torch(torch.device("cpu"), "model"):
        make = partial(build, settings.model, "model", **sizes)
        model = model_within_memory(make, settings, settings.num_clients or dataset.num_owners or 1)
    if not isinstance(model, nn.Module):
        raise InputError(f"model._target_ gave a {type(model).__name__}, not an nn.Module")
    key_dropout(model)
    call(partial(load_stored_model, model), parameters_of(settings.start_from or {}), "start_from")
    return model
