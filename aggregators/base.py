"""The two kinds of stage that a defence is made of."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from byzlab.core.edits import patches
from byzlab.core.state import Stateful
from byzlab.core.updates import Updates
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction
from byzlab.errors import InputError, TooFewRows
from byzlab.protocol.judgement import Aggregate, Context, Verdict
from byzlab.protocol.neighbourhoods import Combined, Neighbourhoods

from .support.needs import Needs

_OF_A_RULE = (
    *("follows_clients", "runs_model", "asks_clients", "places_model"),
    *("trusted_client", "blind_rounds", "averages_buffers", "weighting"),
    *("needs_graph", "mixes_first", "sees_everyone"),
)
# The properties that `check_defence` tests, unless a stage's `claims` leave them out.
CLAIMS = (
    "anonymous",  # shuffling the rows changes nothing, apart from ties
    "robust",  # f huge rows move the result by a bounded amount at most
    "offset_free",  # a vector added to every row is added to the result; the same rows are kept
    "size_free",  # reported sample counts have no effect
    "unanimous",  # identical rows give that row
)


class Stage(Stateful):
    """A rule or pre-aggregator. It gets finite rows in id order, and must not change them."""

    histories: Collection[str] = ()  # the server's histories that it reads: "short", "long"
    claims: Collection[str] = CLAIMS  # a pre-aggregator claims what it preserves in the rule
    root_size = 0  # samples that the server takes for itself: `context.root_data` and `root_delta`
    trains_root = True  # False spares the server the training that gives `root_delta`
    stacks = False  # it has a form for a stack of nodes, and no state; not inherited

    @property
    def needs(self) -> Needs:
        """The class attributes, gathered. A run reads only this."""
        trains_root = bool(self.root_size and self.trains_root)
        stacks = vars(type(self)).get("stacks", False) and not patches(type(self))
        return Needs(frozenset(self.histories), self.root_size, trains_root, stacks=stacks)

    def check(self, n: int, f: int) -> None:
        """Call `self.require` with the stage's condition on n rows and f attackers."""

    def require(self, holds: bool, inequality: str, n: int, f: int) -> None:
        if not holds:
            raise TooFewRows(f"{type(self).__name__} needs {inequality}, but n = {n} and f = {f}")


class HonestMajority(Stage):
    """A stage that needs n > 2f."""

    def check(self, n: int, f: int) -> None:
        self.require(n > 2 * f, "n > 2f", n, f)


class Aggregator(Stage, ABC):
    follows_clients = False  # it remembers or judges clients, so their rows can't be merged
    least_rows = 1  # 0 if it has a step even for a round without a valid reply
    runs_model = False  # it needs `context.model`, and gets a toy model outside a run
    asks_clients = False  # it calls `context.validate`
    places_model = False  # its step must be added as it is, with no server rate or optimiser
    trusted_client: int | None = None  # a client that it takes to be honest
    blind_rounds = 0  # rounds before its first verdict; a run that ends by then gets a warning
    averages_buffers = False  # combine buffers and payloads by its weights, not by median
    weighting: str | None = None  # of a mean: "size", "uniform" or "auto"
    needs_graph = False  # it is centred on `context.node`, so a run with a server refuses it
    mixes_first = False  # on a graph, it combines the models from before the local step
    sees_everyone = False  # absent clients get rows too: zeros, with a `staleness` above 0

    @property
    def needs(self) -> Needs:
        declared = {name: getattr(self, name) for name in _OF_A_RULE}
        prepares = type(self).prepare_rows is not Aggregator.prepare_rows
        return replace(super().needs, prepares_rows=prepares, **declared)

    @property
    def changes_start(self) -> bool:
        return type(self).broadcast is not Aggregator.broadcast

    @abstractmethod
    def aggregate(self, updates: Updates, context: Context) -> Tensor | Aggregate:
        """The `[d]` step for the global model, alone or with weights and verdicts."""

    def prepare_rows(self, updates: Updates, context: Context) -> Tensor:
        """`[n, d]`: what the pre-aggregators, and then `aggregate`, get in place of the deltas."""
        return updates.deltas

    def aggregate_stack(self, stack: Neighbourhoods) -> Combined:
        """What `aggregate` gives, for several nodes of a graph at once, from any origin."""
        raise NotImplementedError

    def broadcast(self, weights: Tensor, context: Context) -> Tensor:
        """The weights that clients start from in this round, and that the step is added to."""
        return weights


class ModelRunner(Aggregator, ABC):
    """A rule that can't do without the model."""

    runs_model, trains_root = True, False

    def model_of(self, context: Context) -> tuple[ModelFunction, Tensor]:
        """The model, and the weights that the round started from."""
        assert context.model is not None and context.weights is not None
        return context.model, context.weights

    def root_of(self, context: Context) -> Split:
        if context.root_data is None:
            raise InputError(f"{type(self).__name__} needs the server's samples: pass root_data=")
        return context.root_data

    def shape_of_inputs(self, context: Context, given: Sequence[int] | None) -> Sequence[int]:
        """For a rule that generates synthetic inputs."""
        if (shape := given or self.model_of(context)[0].input_shape) is None:
            raise InputError(
                f"{type(self).__name__} runs the model on noise, so its inputs must be real "
                "numbers; outside a run, give their input_shape"
            )
        return shape


class PreAggregator(Stage, ABC):
    merges_rows = False

    def restate(self, n: int, f: int) -> tuple[int, int]:
        """The n and f that the next stage sees."""
        return n, f

    @abstractmethod
    def transform(self, updates: Updates, context: Context) -> tuple[Updates, np.ndarray | None]:
        """New rows, and the `[new, old]` share of each old row in them (None if one to one)."""

    def transform_stack(self, stack: Neighbourhoods) -> tuple[Tensor, np.ndarray | None]:
        """A new table, and `[k, m, m]` shares. This table has each node's own deltas in turn."""
        raise NotImplementedError


def by_client(updates: Updates, values: np.ndarray | Tensor) -> dict[int, Any]:
    """One value for each row, as `context.log` should hold them."""
    return dict(zip(updates.ids.tolist(), values.tolist(), strict=True))


def outlier_verdicts(weights: np.ndarray) -> list[Verdict]:
    """For a rule that takes every row without weight for an attack."""
    return [Verdict.BENIGN if weight else Verdict.OUTLIER for weight in weights]
