"""A copy of the server's defence that an attack may try things on."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from torch import Tensor

from byzlab.core.layout import ModelState
from byzlab.core.randomness import Keys
from byzlab.core.updates import Updates
from byzlab.errors import TooFewRows
from byzlab.protocol.collection import Collection
from byzlab.protocol.judgement import Context, Outcome
from byzlab.protocol.optimizer import ServerOptimizer
from byzlab.protocol.plan import Plan
from byzlab.protocol.probe import capped

Watcher = AbstractContextManager[object]


class DefenceLike(Protocol):
    def copy(self, keys: Keys | None = None) -> "DefenceLike": ...

    def step(
        self, updates: Updates, context: Context, watcher: Watcher | None = None
    ) -> Outcome: ...


@dataclass(frozen=True)
class Rehearsal:
    model: ModelState  # the global model that would follow
    delta: Tensor
    weights: Mapping[int, float] | None  # by client, if the rule says


@dataclass
class Understudy:
    """It knows the defence's code and state, but none of its random draws.

    The one that a server hands out shares the real state, so only its forks may `play`.
    """

    _defence: DefenceLike
    _context: Context
    _plan: Plan
    _collection: Collection
    _optimizer: ServerOptimizer
    _start: ModelState

    @property
    def rounds_left(self) -> int:
        """After the one that it would play next."""
        return self._plan.rounds - self._context.round

    def fork(self, draw: int) -> "Understudy":
        """One with its own state, and with random draws that depend on `draw`."""
        keys, context = self._plan.keys.branch("understudy", draw), self._context
        context = replace(context, history=context.history.fork(), keys=keys)
        return replace(self, _defence=self._defence.copy(keys), _context=context)

    def play(self, updates: Updates, watcher: Watcher | None = None) -> Rehearsal:
        """Close a round, after which the defence is a round older and the model is as it was.

        With a `watcher`, the defence's stages run inside it and `delta` keeps its graph.
        """
        settings, context = self._plan.settings, replace(self._context, log={})
        self._context = replace(context, round=context.round + 1)
        updates = replace(
            self._collection.preview(updates),
            sizes=capped(updates.sizes, settings.size_cap),
            losses=capped(updates.losses, settings.loss_cap),
        )
        step = partial(self._defence.step, watcher=watcher) if watcher else self._defence.step
        try:
            outcome = self._collection.judge(step, updates, context)
        except TooFewRows:
            return Rehearsal(self._start, self._start.weights * 0, None)
        weights = self._optimizer.preview(self._start.weights, outcome.delta.detach())
        return Rehearsal(ModelState(weights, outcome.buffers), outcome.delta, outcome.weights)
