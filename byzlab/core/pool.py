"""The two things that the server works with, as it sees them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

import numpy as np
from pydantic import Field

from byzlab.config.ranges import NonNegative, Positive
from byzlab.core.judgement import Context, Outcome
from byzlab.core.layout import ModelState
from byzlab.core.matrices import empty_matrix
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates

if TYPE_CHECKING:
    from byzlab.protocol.messages import Message

Models = ModelState | Mapping[int, ModelState]  # one for all, or one each
HeldOut = Literal["test", "validation"]
Scores = dict[int, dict[str, float]]
_Samples = Annotated[int, Field(ge=0, le=2**53)]


def model_of(models: Models, client: int) -> ModelState:
    return models if isinstance(models, ModelState) else models[client]


def blank_updates(ids: Sequence[int], like: ModelState, sizes: np.ndarray | None = None) -> Updates:
    """Rows for these clients, with the deltas yet to be written."""
    buffers = {name: b.expand(len(ids), *b.shape).clone() for name, b in like.buffers.items()}
    return Updates.of(empty_matrix(len(ids), like.weights), ids, buffers, sizes=sizes)


def trained_models(updates: Updates, starts: Models) -> dict[int, ModelState]:
    """Each client's model after the training that gave its update."""
    return {
        client: ModelState(
            model_of(starts, client).weights + updates.deltas[row],
            {name: values[row].clone() for name, values in updates.buffers.items()},
        )
        for row, client in enumerate(updates.ids.tolist())
    }


@dataclass(frozen=True)
class ClientInfo:
    """What a client says of itself when it joins."""

    id: int
    group: str | None
    num_train_samples: _Samples
    num_test_samples: _Samples
    num_validation_samples: _Samples
    seconds_per_sample: NonNegative  # of one forward pass
    bandwidth: Positive  # bytes a second


class Checkpointed(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class Trainer(Checkpointed, Protocol):
    """Clients as they train and report. Nothing in it names an attacker."""

    ids: list[int]

    def train(
        self, round_number: int, start: Models, instructions: Mapping[int, Instruction]
    ) -> Updates:
        """The updates of the instructed clients that answer, in order of id."""

    def report_sizes(self, round_number: int, ids: Sequence[int]) -> np.ndarray: ...

    def report_losses(
        self, round_number: int, ids: Sequence[int], state: ModelState, batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Training losses, on one batch or on everything, and the samples that each took."""


class ClientPool(Trainer, Protocol):
    """Everything that the server can ask of its clients. A missing answer is NaN."""

    def test(self, ids: Sequence[int], state: Models, split: HeldOut = "test") -> Scores:
        """Each client's `accuracy` and `loss` on its own held-out samples."""

    def describe(self, ids: Sequence[int]) -> list[ClientInfo]: ...

    def send(self, message: "Message") -> list[Any]:
        """Deliver a message to its clients, and return what the handlers made of the replies."""

    def register_handlers(self, kind: "type[Message]", handler: Callable[[Any], Any]) -> Any: ...


class DefenceLike(Checkpointed, Protocol):
    f: int

    @property
    def histories(self) -> Collection[str]: ...

    def check(self, n: int, f: int) -> None: ...

    def step(self, updates: Updates, context: Context) -> Outcome: ...

    def rehearse(self, updates: Updates, context: Context) -> Outcome: ...
