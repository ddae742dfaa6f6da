"""From settings to the data, its partition and the initial model."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from byzlab.algorithms.base import build_algorithm, payload_sizes
from byzlab.config.aliases import CLIENT
from byzlab.config.components import build, call, locate, parameters_of, resolve
from byzlab.config.settings import Settings
from byzlab.core.layout import Layout, masks_of
from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset
from byzlab.data.download import resolve_data_dir
from byzlab.data.federated import FederatedData, divide
from byzlab.data.loading import load_dataset
from byzlab.data.partitions import NAMED_CLIENTS
from byzlab.engines.choice import choose_program, wants_winograd
from byzlab.engines.traits import inspect_model, trial_samples
from byzlab.engines.user_models import prepare_model, size_lazy_layers
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.models.inputs import WithData, sizes_for, typed_for
from byzlab.objectives import Objective
from byzlab.runs.device import open_device
from byzlab.runs.learning import shared_part
from byzlab.runs.memory import model_within_memory
from byzlab.runs.stored_model import load_stored_model


def load_workload(settings: Settings) -> Workload:
    keys, device = Keys(settings.seed), open_device(settings.device)
    with keys.global_generators(device, "workload"):
        return _load(settings, keys, device)


def load_data(settings: Settings, device: torch.device) -> tuple[Objective, Dataset]:
    objective = build(settings.objective, "objective")
    if not isinstance(objective, Objective):
        raise InputError(f"{type(objective).__name__} must subclass byzlab.objectives.Objective")
    if (direction := objective.declarations()[objective.headline].higher_is_better) is not None:
        objective.higher_is_better = direction
    data_dir = resolve_data_dir(settings.data_dir)
    wanted = objective.numeric_labels, objective.predicts_tokens, settings.precision == "float64"
    return objective, load_dataset(settings.dataset, data_dir, device, *wanted)


def _load(settings: Settings, keys: Keys, device: torch.device) -> Workload:
    objective, loaded = load_data(settings, device)
    dataset = call(
        lambda: objective.prepare(loaded), {}, f"objective={settings.objective.get('name')}"
    )
    model, dataset = _model(settings, dataset, keys, device)
    dataset = typed_for(model, dataset)
    if settings.precision == "float64":
        model, dataset = model.double(), dataset.doubled()
    size_lazy_layers(model, trial_samples(dataset.train).inputs)
    is_kept = settings.start_from.get("path") and "_target_" in settings.repair
    untrained = deepcopy(model.state_dict()) if is_kept else None
    call(partial(load_stored_model, model), parameters_of(settings.start_from), "start_from")
    data = _partition(settings, dataset, keys)
    traits = inspect_model(model, dataset.train, objective)
    if locate(settings.client, "client") is not resolve(CLIENT):
        traits = replace(traits, constants=traits.constants & masks_of(model))  # It may write any.
    if not traits.takes_one_sample:
        _refuse_batches_of_one(settings, data)
    traits = replace(traits, by_winograd=wants_winograd(settings, model, traits))
    layout = Layout(model, traits.constants)
    program = choose_program(settings, model, layout, traits, data)
    weights, precision = layout.read(model).weights, settings.precision
    if precision == "bfloat16" and weights.dtype != torch.float32:
        raise InputError(f"precision={precision} needs float32 weights, not {weights.dtype}")
    payload = _payload_size(settings, weights)
    local, finetune = settings.local, settings.finetune
    whole = Workload(
        model, layout, objective, traits, data, local, finetune, keys, program, payload, precision
    )
    return shared_part(settings, replace(whole, untrained=untrained))


def _payload_size(settings: Settings, weights: torch.Tensor) -> int:
    algorithm = build_algorithm(settings.algorithm)
    down, up = payload_sizes(algorithm, weights)
    return max(down + len(weights) * (algorithm.adds_to is not None), up)


def _refuse_batches_of_one(settings: Settings, data: FederatedData) -> None:
    reason = "the model can't train on a batch of one sample, as BatchNorm can't"
    if settings.local.batch_size == 1:
        raise InputError(f"{reason}: set local.batch_size to 2 or more")
    if max(map(len, data.shards)) < 2:
        raise InputError(f"{reason}, and no client holds two: lower num_clients")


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


def _model(settings: Settings, dataset: Dataset, keys: Keys, device: torch.device) -> WithData:
    with keys.global_generators(device, "model"):
        make = partial(build, settings.model, "model", **sizes_for(dataset))
        model = model_within_memory(make, settings, settings.num_clients or dataset.num_owners or 1)
    if isinstance(model, WithData):
        model, dataset = model
    if not isinstance(model, nn.Module):
        raise InputError(f"model._target_ gave a {type(model).__name__}, not an nn.Module")
    prepare_model(model.to(device))
    return WithData(model, dataset)
