"""What the server is set up with, and what it reports of a round."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from byzlab.algorithms import Algorithm
from byzlab.config.settings import ServerSettings
from byzlab.core.layout import Layout, ModelState
from byzlab.core.randomness import Keys
from byzlab.core.run_length import RunLength
from byzlab.core.state import Checkpointed, Stateful
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction
from byzlab.protocol.costs import Costs
from byzlab.protocol.judgement import Outcome
from byzlab.repairs.stage import RepairStage


@dataclass(frozen=True)
class Plan:
    settings: ServerSettings
    length: RunLength
    participants: list[int]  # the clients that may train
    per_round: int
    default_instruction: Instruction
    layout: Layout
    keys: Keys
    drop_last: bool = False
    model_bytes: int = 0  # what one transfer of the model costs
    forward_flops: int = 0  # per sample
    training_flops: int = 0
    keep_history: bool = False  # even if the defence reads none
    keeps_updates: bool = False  # for a measure: the defence, which may edit them, gets a copy
    function: ModelFunction | None = None  # the model, for a defence that runs it
    algorithm: Algorithm = field(default_factory=Algorithm)  # the server's own instance
    payload_bytes: tuple[int, int] = (0, 0)  # what it adds to a task, and to the reply
    num_strata: int = 1  # the classes that validators report on
    compiles: bool = True  # rules and attacks may use the compiled kernels
    repair: RepairStage = field(default_factory=RepairStage)
    bytes_saved: int = 0  # by compressing one message
    votes: bool = False  # This server's model is one of several that vote.

    def reply_bytes(self, round_number: int, is_first: bool) -> int:
        saved = self.bytes_saved and not self.algorithm.sends_dense(round_number, is_first)
        return self.model_bytes + self.payload_bytes[1] - self.bytes_saved * saved

    @property
    def rounds(self) -> int:
        return self.length.read_by("the server")

    @property
    def payload_shapes(self) -> dict[str, list[int]]:
        return {k: list(s) for k, s in self.algorithm.reply_shapes(self.layout.size).items()}


@dataclass(frozen=True)
class Root:
    """The server's own samples, and its training on them, for a rule with a root set."""

    data: Split | None
    train: Callable[[int, ModelState, Instruction], Tensor] | None  # gives a round's delta
    optimizer: Checkpointed = field(default_factory=Stateful)


@dataclass(frozen=True)
class RoundReport:
    round: int
    selected: list[int]  # a client drawn twice is listed twice
    updates: Updates  # as they arrived; under secret sharing, each row is its group's mean
    f: int  # as derived for this cohort
    outcome: Outcome | None  # None if the round was skipped
    skipped: str | None  # why
    costs: Costs
    notes: dict[str, Any] = field(default_factory=dict)  # the schedule's and the collection's
    log: dict[str, Any] = field(default_factory=dict)  # the defence's
    seconds: float | None = None  # that the defence took, its root's training included
    samples: int = 0  # that the clients trained on, repeats included
