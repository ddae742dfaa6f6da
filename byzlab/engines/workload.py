"""What the engines train: the model, the data and the local settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from byzlab.config.settings import FinetuneSettings, LocalSettings
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys
from byzlab.core.reach import Lent
from byzlab.core.state import Checkpointed
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates
from byzlab.data.federated import FederatedData
from byzlab.engines.compiled.program import Program
from byzlab.engines.copies import copy_of
from byzlab.engines.function import ModelFunction
from byzlab.engines.precision import with_precision
from byzlab.engines.traits import Traits
from byzlab.errors import InputError
from byzlab.objectives import Objective


def instruction_of(local: LocalSettings) -> Instruction:
    return Instruction(local.lr, local.batch_size, local.epochs, local.steps)


class WholeModel(NamedTuple):
    """A model as clients train it, with its private layers."""

    model: nn.Module
    layout: Layout
    traits: Traits
    program: Program | None


@dataclass(frozen=True)
class Workload(Lent):
    model: nn.Module  # a template, which is copied and never trained
    layout: Layout
    objective: Objective
    traits: Traits
    data: FederatedData
    local: LocalSettings
    finetune: FinetuneSettings
    keys: Keys
    program: Program | None = None  # the model for the compiled kernels, if they are to run it
    payload_size: int = 0  # the most numbers that the local algorithm sends either way
    precision: str = "float32"
    with_private: WholeModel | None = None  # if so, the private layers are frozen in `model`
    untrained: Mapping[str, Tensor] | None = None  # what `start_from` replaced, for a repair

    def whole(self) -> "Workload":
        """What the engines train."""
        if self.with_private is None:
            return self
        return replace(self, **self.with_private._asdict(), with_private=None)

    def trainable_copy(self) -> nn.Module:
        return with_precision(copy_of(self.model, training=True), self.precision)

    @property
    def is_mixed(self) -> bool:
        """The kernels and the hand-written backward pass know only full precision."""
        return self.precision == "bfloat16"

    def function(self) -> ModelFunction:
        return ModelFunction(self.model, self.objective, self.traits, self.program)

    def check_constants(self, trained: nn.Module) -> None:
        for name in self.layout.constant_names:
            if not torch.equal(trained.get_buffer(name), self.model.get_buffer(name)):
                raise InputError(
                    f"the buffer {name} changed in training, but the model's first step left it "
                    "alone, so it isn't sent: write to it in every step, if only its old value"
                )

    @property
    def device(self) -> torch.device:
        return self.data.dataset.train.inputs.device

    @property
    def default_instruction(self) -> Instruction:
        return instruction_of(self.local)

    def dropout_seed(self, task: Task) -> int:
        return self.keys.integer("dropout", task.client, task.round)


class Engine(Checkpointed, Protocol):
    name: str

    def train(self, tasks: Mapping[int, Task], into: Updates) -> None:
        """Run each task and fill its row of `into`: delta, buffers, loss and samples."""
