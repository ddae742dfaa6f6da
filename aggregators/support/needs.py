"""What a defence asks of the run around it, as one value."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from byzlab.algorithms import Algorithm
from byzlab.algorithms.budget import Budget
from byzlab.evaluation.smoothing import Smoothing

if TYPE_CHECKING:
    from ..base import Aggregator

AttackersIn = Callable[[int], Collection[int]]  # by round


@dataclass(frozen=True)
class Grouping:
    """Disjoint groups of clients train a model each, and the models vote."""

    rule: "Aggregator"  # of each group
    count: int | None  # None: as many as the rule allows


@dataclass(frozen=True)
class Needs:
    """`outer | inner` merges the needs of two stages, so a wrapper can't forget any."""

    histories: frozenset[str] = frozenset()
    root_size: int = 0
    trains_root: bool = False
    follows_clients: bool = False
    runs_model: bool = False
    asks_clients: bool = False
    places_model: bool = False
    averages_buffers: bool = False
    blind_rounds: int = 0
    trusted_client: int | None = None
    weighting: str | None = None  # of the rows in its mean, if it takes one
    is_mean: bool = False  # the rule is a plain weighted mean
    has_outer_stage: bool = False  # a wrapper or a pre-aggregator stands before the rule
    needs_graph: bool = False  # it is centred on a node's own model
    mixes_first: bool = False  # nodes exchange their models from before the local step
    sees_everyone: bool = False  # it gets a row for each participant, and not only the cohort's
    prepares_rows: bool = False  # it changes the rows before the pre-aggregators get them
    stacks: bool = False  # every stage's form for a stack of nodes stands for its usual one
    budget: Budget | None = None  # set if its noise gives client-level differential privacy
    smoothing: Smoothing | None = None  # a run ends with a vote of noisy copies of the model
    grouping: Grouping | None = None
    algorithm: Callable[[], Algorithm] | None = None  # makes the one that its clients must run
    reveal_attackers: Callable[[AttackersIn], None] | None = None  # for the oracle alone

    def __deepcopy__(self, memo: dict[int, Any]) -> "Needs":
        """Every rehearsal copies it, and only the fields that default to None can hold state."""
        held = {f.name: getattr(self, f.name) for f in fields(self) if f.default is None}
        held = {name: deepcopy(value, memo) for name, value in held.items() if value is not None}
        return replace(self, **held) if held else self

    def __or__(self, inner: "Needs") -> "Needs":
        merged = {}
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(inner, field.name)
            if field.default is None:
                merged[field.name] = theirs if ours is None else ours
            else:
                merged[field.name] = (
                    ours | theirs if field.name == "histories" else max(ours, theirs)
                )
        merged["stacks"] = self.stacks and inner.stacks
        return Needs(**merged)
