"""The two things that the server works with, as it sees them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from byzlab.core.judgement import Context, Outcome
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates


@dataclass(frozen=True)
class ClientInfo:
    id: int
    group: str | None
    num_train_samples: int
    num_test_samples: int


class Checkpointed(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class ClientPool(Checkpointed, Protocol):
    """Everything that the server can ask of its clients. Nothing in it names an attacker."""

    ids: list[int]

    def train(
        self, round_number: int, start: ModelState, instructions: Mapping[int, Instruction]
    ) -> Updates:
        """The instructed clients' updates, in order of id."""

    def report_sizes(self, round_number: int, ids: Sequence[int]) -> np.ndarray: ...

    def report_losses(
        self, round_number: int, ids: Sequence[int], state: ModelState, batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Training losses, on one batch or on everything, and the samples that each took."""

    def test(self, ids: Sequence[int], state: ModelState) -> dict[int, dict[str, float]]:
        """Each client's `accuracy` and `loss` on its own test samples."""

    def describe(self, ids: Sequence[int]) -> list[ClientInfo]: ...


class DefenceLike(Checkpointed, Protocol):
    f: int

    @property
    def histories(self) -> Collection[str]: ...

    def check(self, n: int, f: int) -> None: ...

    def step(self, updates: Updates, context: Context) -> Outcome: ...

    def rehearse(self, updates: Updates, context: Context) -> Outcome: ...
