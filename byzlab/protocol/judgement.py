"""What a defence is told, and what it answers."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from byzlab.core.history import History
from byzlab.core.layout import Layout, Payload
from byzlab.core.randomness import Keys
from byzlab.core.reach import Lent
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction
from byzlab.protocol.neighbourhoods import GraphNode

Watcher = AbstractContextManager[object]


class Verdict(StrEnum):
    BENIGN = "benign"
    UNRELIABLE = "unreliable"  # poor data, but no attacker
    SIGN_FLIP = "sign_flip"
    NOISE = "noise"
    TARGETED = "targeted"
    OUTLIER = "outlier"  # an attacker of no stated kind
    NONFINITE = "nonfinite"


def cohort_f(f: int, n: int, population: int) -> int:
    """f's share of the population, applied to a cohort of n and rounded up."""
    return -(-f * n // population)


class Validate(Protocol):
    def __call__(
        self, weights: Tensor, ids: Sequence[int], per_class: int, author: int | None = None
    ) -> np.ndarray:
        """`[ids, classes]`: the loss that each client reports, on `per_class` samples at most.

        NaN where it has none or doesn't answer. `author` is the client whose update is at stake.
        """


@dataclass(frozen=True)
class Context(Lent):
    """What a stage may know besides the updates. The optional fields are set inside a run."""

    round: int
    f: int  # the attackers to expect among these rows
    history: History  # the server's ledger, this round's deltas included
    keys: Keys
    weights: Tensor | None = None  # the global model that the round started from
    layout: Layout | None = None
    root_delta: Tensor | None = None  # the server's own update, for a rule with a root set
    drawn_by_size: bool = False  # the selector has already favoured large clients
    model: ModelFunction | None = None
    root_data: Split | None = None  # the `root_size` samples that the server holds
    log: dict[str, Any] = field(default_factory=dict)  # goes into rounds.jsonl, under `defence`
    validate: Validate | None = None  # has clients try `[d]` weights on their own samples
    node: GraphNode | None = None  # in a gossip run, the node that the rule runs at

    @cached_property
    def rng(self) -> np.random.Generator:
        """This stage's generator for this round."""
        return self.keys.rng("round", self.round)

    def with_own_inputs(self) -> "Context":
        """A stage that writes to this one's tensors changes nothing of the server's."""
        vectors = {"weights": self.weights, "root_delta": self.root_delta}
        own: dict[str, Any] = {name: v.clone() for name, v in vectors.items() if v is not None}
        if self.root_data is not None:
            own["root_data"] = self.root_data.take(np.arange(len(self.root_data)))
        return replace(self, **own)


@dataclass(frozen=True)
class Aggregate:
    """A rule's answer. Weights and verdicts, if it has any, follow the order of its rows."""

    delta: Tensor
    weights: np.ndarray | None = None  # not negative; 0 excludes the row
    verdicts: Sequence[Verdict] | None = None


@dataclass(frozen=True)
class Outcome:
    """A whole defence's answer, by client id."""

    delta: Tensor
    f: int
    dropped: list[int]  # not finite, so no stage saw them
    excluded: list[int]  # given no weight, the dropped ones included
    weights: Mapping[int, float] | None = None  # they sum to 1, or are all 0
    verdicts: Mapping[int, Verdict] | None = None
    buffers: Mapping[str, Tensor] = field(default_factory=dict)
    payload: Payload = field(default_factory=dict)
    log: Mapping[str, Any] = field(default_factory=dict)
