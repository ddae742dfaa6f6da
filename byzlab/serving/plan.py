"""What the server is set up with, and what it reports of a round."""

from dataclasses import dataclass, field
from typing import Any

from byzlab.config.settings import ServerSettings
from byzlab.core.judgement import Outcome
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.serving.costs import Costs


@dataclass(frozen=True)
class Plan:
    settings: ServerSettings
    rounds: int
    participants: list[int]  # the clients that may train
    per_round: int
    default_instruction: Instruction
    drop_last: bool
    model_bytes: int  # what one transfer of the model costs
    layout: Layout
    keys: Keys
    forward_flops: int  # per sample
    training_flops: int
    keep_history: bool  # even if the defence reads none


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
