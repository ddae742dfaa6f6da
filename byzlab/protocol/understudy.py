"""A copy of the server's defence that an attack may try things on."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

import torch
from torch import Tensor

from byzlab.core.doubles import Double
from byzlab.core.history import History
from byzlab.core.layout import ModelState
from byzlab.core.randomness import Keys
from byzlab.core.run_length import RunLength
from byzlab.core.updates import Updates
from byzlab.errors import CannotCopy, TooFewRows
from byzlab.protocol.collection import Collection
from byzlab.protocol.judgement import Context, Outcome, Watcher
from byzlab.protocol.optimizer import ServerOptimizer

logger = logging.getLogger(__name__)

_MOST_DELAY = 8  # rounds
_UNREPEATABLE = "copies of the rule answer the same rows differently, so rehearsals may mislead"
_REMEDY = "Keep its state in self.state, not in a file or a library, and draw from context.rng"


class DefenceLike(Protocol):
    def broadcast(self, weights: Tensor, context: Context) -> Tensor: ...

    def step(
        self, updates: Updates, context: Context, watcher: Watcher | None = None
    ) -> Outcome: ...


@dataclass(frozen=True)
class Rehearsal:
    model: ModelState  # the global model that would follow
    delta: Tensor
    weights: Mapping[int, float] | None  # by client, if the rule says


@dataclass
class OpenRound:
    """The rest of the round in progress, which a rehearsal goes through as the server will."""

    start: ModelState
    length: RunLength
    keys: Keys
    collection: Collection
    optimizer: ServerOptimizer
    receive: Callable[[Updates], Updates]  # from what clients would send to what the server holds
    context: Callable[[int, int | None], Context]  # for so many rows, and a draw or the real one
    root_step: Callable[[int | None, ModelState], Tensor | None] | None = None  # from any model
    votes: bool = False
    delay: int | None = None  # the rounds until this one's rows move the model, once it is known


@dataclass
class Understudy:
    """It knows the defence's code and state, but none of its random draws.

    The one that a server hands out shares the real state, so only its forks may `play`.
    """

    _defence: Double[DefenceLike]
    _history: History
    _round: int
    _open: OpenRound
    _draw: int | None = None
    _is_fork: bool = False

    @property
    def rounds_left(self) -> int:
        """After the one that it would play next."""
        return self._open.length.read_by("the attack") - self._round

    @property
    def votes(self) -> bool:
        """Whether its model is one of several that vote on each input."""
        return self._open.votes

    def fork(self, draw: int | None) -> "Understudy":
        """One with its own state, and random draws that depend on `draw`; None: the real ones."""
        defence = self._defence.copy(None if draw is None else self._keys(draw))
        return Understudy(defence, self._history.fork(), self._round, self._open, draw, True)

    def play(self, updates: Updates, watcher: Watcher | None = None) -> Rehearsal:
        """Close a round, after which the defence is a round older and the model is as it was.

        With a `watcher`, the defence's stages run inside it and `delta` keeps its graph. If the
        rule holds its step back, the rehearsal is of the first model that the rows affect.
        """
        if self._open.delay is None:
            self._open.delay = self._delay(updates)
        rehearsal = self._close(updates, self._open.start, watcher)
        if not self._open.delay:
            return rehearsal
        later = self.fork(self._draw)._going_on(updates, rehearsal.model)
        model = next(islice(later, self._open.delay - 1, None))
        return Rehearsal(model, model.weights - self._open.start.weights, rehearsal.weights)

    def unroll(
        self, rounds: int, updates_at: Callable[[int, Tensor], Updates], watcher: Watcher
    ) -> Tensor:
        """The weights after so many rounds, whose updates depend on their place and their start.

        The graph passes through a changed broadcast and a server's optimiser as if they were
        a shift and a scaling.
        """
        weights, optimizer = self._open.start.weights, self._open.optimizer
        start, updates = None, updates_at(0, weights)
        with optimizer.set_aside():
            for at in range(rounds):
                if at:
                    start = self._broadcast(weights.detach(), len(updates))
                    weights = weights + (start - weights.detach())
                    updates = updates_at(at, weights)
                if (outcome := self.judge(updates, watcher, start)) is not None:
                    before, delta = weights.detach(), outcome.delta.detach()
                    step = optimizer.step(before, delta) - before
                    gain = (step.norm() / delta.norm()).nan_to_num(1.0, 1.0)
                    weights = weights + step + gain * (outcome.delta - delta)
        return weights

    def judge(
        self, updates: Updates, watcher: Watcher | None = None, start: Tensor | None = None
    ) -> Outcome | None:
        """The defence's answer alone; None if the round would be skipped.

        `start` replaces the weights that the round began with.
        """
        if not self._is_fork:
            raise RuntimeError("this understudy is the real defence: play a fork of it")
        received = self._open.receive(updates.copy())  # The rule may write to its input.
        context = self._context(len(received))
        if start is not None:
            model, root_step = ModelState(start, self._open.start.buffers), self._open.root_step
            root_delta = root_step(self._draw, model) if root_step else context.root_delta
            context = replace(context, weights=start, root_delta=root_delta)
        self._round += 1

        def step(rows: Updates, context: Context) -> Outcome:
            with self._defence.acting() as defence:
                return defence.step(rows, context, watcher)

        try:
            return self._open.collection.judge(step, received, context)
        except TooFewRows:
            return None

    @contextmanager
    def checking_isolation(self, updates: Updates) -> Iterator[None]:
        """Refuse a rule that the rehearsals within this have changed, in a way that no copy saw.

        A copy of the real rule must answer these rows afterwards as it did before.
        """
        if not self._defence.has_users_code:
            yield
            return
        rows = updates.copy()

        def answer() -> Tensor:
            with (
                suppress(Exception),
                self._open.keys.global_generators(rows.deltas.device, "check"),
            ):
                return self.fork(0).play(rows).delta.nan_to_num()
            return rows.deltas.new_zeros(())

        before = answer()
        if not (is_repeatable := torch.allclose(before, answer(), rtol=1e-3)):
            logger.warning("%s. %s", _UNREPEATABLE, _REMEDY)
        yield
        if is_repeatable and not torch.allclose(before, answer(), rtol=1e-3):
            raise CannotCopy(f"rehearsals on copies of the rule changed the real one. {_REMEDY}")

    def _close(
        self, updates: Updates, start: ModelState, watcher: Watcher | None = None
    ) -> Rehearsal:
        if (outcome := self.judge(updates, watcher)) is None:
            return Rehearsal(start, start.weights * 0, None)
        weights = self._open.optimizer.preview(start.weights, outcome.delta.detach())
        return Rehearsal(ModelState(weights, outcome.buffers), outcome.delta, outcome.weights)

    def _going_on(self, updates: Updates, model: ModelState) -> Iterator[ModelState]:
        """The model after each further round, in which the same rows are sent."""
        updates = replace(updates, deltas=updates.deltas.detach())
        while True:
            sent = self._broadcast(model.weights, len(updates))
            yield (model := self._close(updates, ModelState(sent, model.buffers)).model)

    def _broadcast(self, weights: Tensor, rows: int) -> Tensor:
        with self._defence.acting() as defence:
            return defence.broadcast(weights, self._context(rows))

    def _delay(self, updates: Updates) -> int:
        """The rounds for which these rows and their opposites lead to the same model.

        A rule may keep its step for a later round, or add it to the next broadcast. It is 0 if the
        rows never matter, or if the rule fails on them, since attackers can't send these.
        """

        def models(sign: int) -> Iterator[ModelState]:
            rows, fork = (
                replace(updates, deltas=updates.deltas.detach() * sign),
                self.fork(self._draw),
            )
            yield (first := fork._close(rows, self._open.start).model)
            yield from islice(fork._going_on(rows, first), _MOST_DELAY)

        both, device = (models(1), models(-1)), updates.deltas.device
        with suppress(Exception):
            for delay in range(1 + _MOST_DELAY):
                pair = []
                for side in both:
                    with self._open.keys.global_generators(device, "delay", delay):
                        pair.append(next(side).weights)
                if not torch.equal(*pair):
                    return delay
        return 0

    def _context(self, rows: int) -> Context:
        context = self._open.context(rows, self._draw)
        keys = context.keys if self._draw is None else self._keys(self._draw)
        return replace(context, round=self._round, history=self._history, keys=keys, log={})

    def _keys(self, draw: int) -> Keys:
        return self._open.keys.branch("understudy", draw)
