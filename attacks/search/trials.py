"""A round's rehearsals, counted against its budget."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from byzlab.core.layout import ModelState
from byzlab.protocol.understudy import Rehearsal, Understudy

from ..base import Forgery, View
from ..support.rehearsing import rehearsed
from .goals import Goal
from .gradients import Scores
from .recipes import Recipe


@dataclass(frozen=True)
class Trial:
    recipe: Recipe | None  # None: the attackers behave
    forgery: Forgery
    harm: float
    rehearsal: Rehearsal | None  # None: the defence raised an error


class Trials:
    """Runs rehearsals. In the first, `behaved`, the attackers send what they trained."""

    def __init__(
        self, view: View, goal: Goal, honest_mean: Tensor, budget: int, horizon: float
    ) -> None:
        self._view, self._goal, self._mean, self._horizon = view, goal, honest_mean, horizon
        self.left = budget
        self._draws = view.keys.rng("rehearsals", view.round)
        self._origin: Tensor | None = None
        self._scored: dict[float, tuple[Tensor, float]] = {}  # delta and harm, by the delta's sum
        self.behaved = self.run(None, Forgery(view.own))
        if self.behaved.rehearsal is not None:
            self._origin = self.behaved.rehearsal.model.weights

    def fork(self, understudy: Understudy | None = None) -> Understudy:
        return (understudy or self._view.understudy).fork(int(self._draws.integers(1 << 62)))

    def run(
        self, recipe: Recipe | None, forgery: Forgery, understudy: Understudy | None = None
    ) -> Trial:
        """Rehearse on a new copy of the defence, or advance the given one by a round."""
        self.left -= 1
        if (rehearsal := rehearsed(self._view, forgery, understudy or self.fork())) is None:
            return Trial(recipe, forgery, -math.inf, None)
        return Trial(recipe, forgery, self._harm(rehearsal), rehearsal)

    def trace(self, forgery: Forgery) -> tuple[Tensor, Rehearsal, list[Tensor]] | None:
        """The attackers' rows as a leaf, and what the rule made of them; None if autograd can't."""
        self.left -= 1
        rows, scores = forgery.rows.clone().requires_grad_(), Scores()
        try:
            with self._view.sending(forgery) as updates, torch.enable_grad():
                matrix = updates.deltas.index_put((self._view._index,), rows)
                rehearsal = self.fork().play(replace(updates, deltas=matrix), scores)
        except Exception:  # It works in place, or in compiled code.
            return None
        return rows, rehearsal, scores.found

    def _harm(self, rehearsal: Rehearsal) -> float:
        """Rejected rows lead to the same few models, which are scored once."""
        model, delta = rehearsal.model, rehearsal.delta
        earlier, harm = self._scored.get(total := float(delta.sum()), (None, 0.0))
        if earlier is None or model.buffers or not earlier.equal(delta):
            harm = self._goal.harm(self._projected(model)) + self._goal.setback(delta, self._mean)
            self._scored[total] = delta, harm
        return harm

    def _projected(self, model: ModelState) -> ModelState:
        """Where the model would be if the same push got through `horizon` times."""
        if self._origin is None or self._horizon == 1:
            return model
        return replace(model, weights=torch.lerp(self._origin, model.weights, self._horizon))
