"""Every kind of message. One goes to a host, and speaks to or for any number of its clients."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import ConfigDict, Field
from torch import Tensor

from byzlab.config.ranges import Count, NonNegative, Positive, PositiveCount
from byzlab.core.layout import Models, ModelState, model_of
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.data.federated import HeldOut

_Samples = Annotated[int, Field(ge=0, le=2**53)]


@dataclass(frozen=True, kw_only=True)
class Message:
    """Subclass it as a frozen dataclass. Fields hold JSON's types, tensors, arrays, dataclasses."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(arbitrary_types_allowed=True)

    clients: list[int] = field(default_factory=list)
    round: int | None = None  # None: it is never stale

    def only(self, clients: list[int]) -> Self:
        """The part for one host."""
        return replace(self, clients=clients)

    def report(self, **values: np.ndarray) -> "Report":
        """A reply with one number for each of its clients under each name."""
        return Report(clients=self.clients, round=self.round, values=values)

    def is_answered_by(self, reply: "Message") -> bool:
        """Whether a reply has the kind and the shapes that were asked for."""
        return True


@dataclass(frozen=True, kw_only=True)
class Join(Message):
    """A host asks for the ids in `clients`, or else for the first `count` that are free."""

    count: PositiveCount = 1
    settings: dict[str, str] = field(default_factory=dict)  # a hash for each key that must agree
    address: Annotated[str, Field(max_length=300)] | None = None  # where it takes shares


@dataclass(frozen=True, kw_only=True)
class Refuse(Message):
    reason: str
    may_pass: bool = False  # so that it is worth asking again


@dataclass(frozen=True, kw_only=True)
class Describe(Message):
    """Asks for the join information."""

    def is_answered_by(self, reply: Message) -> bool:
        return isinstance(reply, Info) and reply.clients == self.clients


@dataclass(frozen=True, kw_only=True)
class Assign(Describe):
    """Gives a host its ids, and asks for their join information."""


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


@dataclass(frozen=True, kw_only=True)
class Info(Message):
    infos: list[ClientInfo]

    def __post_init__(self) -> None:
        if [info.id for info in self.infos] != self.clients:
            raise ValueError("the information is not that of the message's clients")


@dataclass(frozen=True)
class Peer:
    clients: list[int]
    address: str
    password: str = field(repr=False)  # known to this pair of hosts and the server


@dataclass(frozen=True, kw_only=True)
class Peers(Message):
    """The other hosts' addresses."""

    peers: list[Peer]


@dataclass(frozen=True, kw_only=True)
class Report(Message):
    """One number per client under each name."""

    values: dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Metrics(Report):
    """`loss`, and the objective's headline metric."""


@dataclass(frozen=True, kw_only=True)
class AskSizes(Message):
    round: int

    def is_answered_by(self, reply: Message) -> bool:
        return reports(reply, Report, "sizes")


@dataclass(frozen=True, kw_only=True)
class AskLosses(Message):
    round: int
    model: ModelState
    batch_size: PositiveCount | None

    def is_answered_by(self, reply: Message) -> bool:
        return reports(reply, Report, "losses", "samples")


@dataclass(frozen=True, kw_only=True)
class AskSuccess(Message):
    """To attackers, from the experimenter: how often this model does what their attack wants."""

    model: ModelState

    def is_answered_by(self, reply: Message) -> bool:
        return reports(reply, Report, "success")


@dataclass(frozen=True, kw_only=True)
class Evaluate(Message):
    model: Models | None  # None: the one that each client has trained alone
    split: HeldOut
    headline: str = "accuracy"

    def only(self, clients: list[int]) -> Self:
        return replace(self, clients=clients, model=self.model and _models_of(self.model, clients))

    def is_answered_by(self, reply: Message) -> bool:
        return reports(reply, Metrics, self.headline, "loss")


@dataclass(frozen=True, kw_only=True)
class Train(Message):
    """The model, and what to do with it."""

    round: int
    model: Models  # what each client starts from
    instructions: Mapping[int, Instruction]
    current: ModelState | None = None  # the round's own model, if some start from an older one
    payload_shapes: dict[str, list[int]] = field(default_factory=dict)  # of each client's reply

    @property
    def latest(self) -> ModelState:
        return self.current or model_of(self.model, self.clients[0])

    def only(self, clients: list[int]) -> Self:
        model, instructions = _models_of(self.model, clients), self.instructions
        own = {client: instructions[client] for client in clients}
        return replace(self, clients=clients, model=model, instructions=own)

    def is_answered_by(self, reply: Message) -> bool:
        if not isinstance(reply, Trained):
            return False
        updates, n, model = reply.updates, len(reply.clients), self.latest
        whole = (updates.ids, updates.samples, updates.unreported, updates.staleness)
        real = (updates.sizes, updates.losses, updates.multipliers)
        return (
            all(_is_column(values, n, np.int64) for values in whole)
            and all(_is_column(values, n, np.float64) for values in real)
            and updates.ids.tolist() == reply.clients
            and _is_stack(updates.deltas, n, model.weights)
            and updates.buffers.keys() == model.buffers.keys()
            and all(_is_stack(updates.buffers[k], n, like) for k, like in model.buffers.items())
            and {k: (list(v.shape), v.dtype) for k, v in updates.payloads.items()}
            == {k: ([n, *s], model.weights.dtype) for k, s in self.payload_shapes.items()}
        )


@dataclass(frozen=True, kw_only=True)
class Trained(Message):
    updates: Updates


@dataclass(frozen=True, kw_only=True)
class TrainAndShare(Train):
    """Train, and send shares of the weighted update to the group instead of replying with it."""

    exchange: str  # names this round's shares, which never mix with another's
    groups: list[dict[int, float]]  # each member's weight in its group's mean
    discounts: dict[int, float]
    fraction_bits: Count

    def is_answered_by(self, reply: Message) -> bool:
        return reports(reply, Report, "losses", "samples")


@dataclass(frozen=True, kw_only=True)
class Share(Message):
    """From one client to the one in `clients`. It never goes to the server."""

    exchange: str
    sender: int
    values: np.ndarray  # uint64


@dataclass(frozen=True, kw_only=True)
class AskSums(Message):
    exchange: str
    length: int

    def is_answered_by(self, reply: Message) -> bool:
        return (
            isinstance(reply, Sums)
            and len(reply.sums) == len(reply.clients)
            and all(_is_column(values, self.length, np.uint64) for values in reply.sums)
        )


@dataclass(frozen=True, kw_only=True)
class Sums(Message):
    """The sum of its shares, from each client that has one from its whole group."""

    sums: list[np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Converged(Message):
    """These clients have stopped early."""


@dataclass(frozen=True, kw_only=True)
class Finish(Message):
    model: ModelState


def _models_of(models: Models, clients: list[int]) -> Models:
    return models if isinstance(models, ModelState) else {c: models[c] for c in clients}


def reports(reply: Message, kind: type[Report], *names: str) -> bool:
    return isinstance(reply, kind) and all(
        name in reply.values and _is_column(reply.values[name], len(reply.clients), np.number)
        for name in names
    )


def _is_column(values: np.ndarray, length: int, dtype: Any) -> bool:
    return values.shape == (length,) and np.issubdtype(values.dtype, dtype)


def _is_stack(values: Tensor, rows: int, like: Tensor) -> bool:
    return values.shape == torch.Size([rows, *like.shape]) and values.dtype == like.dtype
