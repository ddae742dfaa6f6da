"""The config's keys with their types and ranges. Defaults live in conf/config.yaml."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise
from typing import Any, Literal

from byzlab.config.components import Node
from byzlab.config.ranges import BelowOne, Count, NonNegative, Positive, PositiveCount, Share
from byzlab.errors import InputError


@dataclass(frozen=True)
class LocalSettings:
    lr: NonNegative
    epochs: PositiveCount
    steps: PositiveCount | None
    batch_size: PositiveCount
    drop_last: bool
    momentum: BelowOne
    damped: bool
    weight_decay: NonNegative
    keep_state: bool
    proximal: NonNegative
    clip: Positive | None
    optimizer: Node | None
    nonconvex_penalty: NonNegative = 0.0

    def __post_init__(self) -> None:
        if self.damped and (self.momentum == 0 or self.optimizer is not None):
            raise ValueError("damped=true needs local.momentum above 0 and the default optimiser")


@dataclass(frozen=True)
class ServerSettings:
    lr: NonNegative
    optimizer: Node | None
    window: PositiveCount
    size_cap: Positive | None
    loss_cap: Positive | None


@dataclass(frozen=True)
class EvaluationSettings:
    validation: BelowOne
    unseen: BelowOne
    metric: str | None


@dataclass(frozen=True)
class SuccessSettings:
    unpoisoned: bool | None = None
    threshold: Share = 0.5


@dataclass(frozen=True)
class FinetuneSettings:
    epochs: Count
    steps: Count
    lr: NonNegative | None

    def __post_init__(self) -> None:
        if self.epochs and self.steps:
            raise ValueError("set epochs or steps, not both")
        if self.lr is not None and not self.is_on:
            raise ValueError("lr needs finetune.epochs or finetune.steps")

    @property
    def is_on(self) -> bool:
        return bool(self.epochs or self.steps)


@dataclass(frozen=True)
class EarlyStopSettings:
    patience: PositiveCount | None
    delta: NonNegative
    against: Literal["best", "mean"]
    scope: Literal["global", "client"]

    def __post_init__(self) -> None:
        is_tuned = (self.delta, self.against, self.scope) != (0, "best", "global")
        if is_tuned and self.patience is None:
            raise ValueError("its settings have no effect until early_stop.patience is set")


@dataclass(frozen=True)
class LogSettings:
    norms: bool
    costs: bool
    client_tests: bool
    train: bool = False


@dataclass(frozen=True)
class Wiring:
    """The classes that a run is made of, for a user to replace."""

    server: Node
    host: Node


@dataclass(frozen=True)
class Settings:
    seed: Count
    rounds: PositiveCount
    num_clients: PositiveCount | None
    num_byzantine: Count
    f: Count | None
    per_round: PositiveCount | None
    eval_every: PositiveCount
    eval_from: PositiveCount
    engine: Literal["auto", "compiled", "batched", "loop"]
    precision: Literal["float32", "bfloat16", "float64"]
    device: str
    baseline: Literal["none", "local", "global"]
    local: LocalSettings
    server: ServerSettings
    evaluation: EvaluationSettings
    finetune: FinetuneSettings
    early_stop: EarlyStopSettings
    log: LogSettings
    client: Node
    dataset: Node
    partition: Node
    model: Node
    objective: Node
    algorithm: Node
    aggregator: Node
    pre: Node
    repair: Node
    attack: Node
    scenario: Node
    measure: Node
    selection: Node
    instructions: Node
    resources: Node
    schedule: Node
    collection: Node
    transport: Node
    topology: Node
    wiring: Wiring
    experiment: Node
    data_dir: str | None
    results_dir: str
    checkpoint_seconds: NonNegative
    progress: bool
    tensorboard: bool
    redo_damaged: bool
    num_fake: Count
    start_from: Node
    success: SuccessSettings
    continuation_mb: NonNegative
    compression: Node = field(default_factory=dict)
    config_dir: str | None = None  # as the command was given it, for a resume to import from
    wandb: bool = False
    mlflow: bool = False
    # The earlier lengths of a run that was continued, if some part of it depends on its length.
    continued_from: Sequence[PositiveCount] = ()

    def __post_init__(self) -> None:
        if any(a >= b for a, b in pairwise([*self.continued_from, self.rounds])):
            raise InputError("continued_from must rise, and stay below rounds")


# These change where and how a run is stored or shown, never what it computes.
INCIDENTAL_KEYS = frozenset(
    {
        "data_dir",
        "results_dir",
        "checkpoint_seconds",
        "continuation_mb",
        "progress",
        "tensorboard",
        "wandb",
        "mlflow",
        "experiment",
        "config_dir",
        "redo_damaged",
    }
)


def decisive(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in INCIDENTAL_KEYS}


def settings_hash(config: Mapping[str, Any]) -> str:
    return digest(decisive(config))[:12]


def digest(value: Any) -> str:
    return sha256(json.dumps(_canonical(value), default=str).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    """Key order doesn't count, and 1.0 is 1. The order of `pre` lives in its name."""
    if isinstance(value, dict):
        return {str(key): _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
