"""Getting a push past the rule: by rehearsals, or by watching what earlier rounds achieved."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from byzlab.protocol.understudy import Rehearsal

from ..base import Forgery, View
from ..support.rehearsing import rehearsed
from ..support.vectors import unit
from .evolution import Effort, Evolution
from .mixtures import Mixtures

_FIRST_BUDGET = 3  # times the usual, while there is no earlier winner to start from
# In pushes, against a rule that remembers: the worth of the attackers' fair share of the weight,
# and that of excluding every honest client.
_STANDING = 2.0
_TEST_MEMORY_EVERY = 4
_ENDGAME = 6  # rounds, over which the attackers' standing loses its value
# The share of an honest update that is kept, and the push's length in honest deviations.
_LADDER = (1, 0.5), (1, 1), (1, 2), (0.5, 4), (0, 30)
_RETRY_EVERY = 6
_NEARLY = 0.8


class Rehearsed:
    """For attackers who know the defence. The caller keeps `memory`."""

    def __init__(self, view: View, memory: dict[str, Any]) -> None:
        self._view, self._memory = view, memory
        self._draw = int(view.keys.rng("planner draw", view.round).integers(1, 1 << 62))

    def normalisation(self) -> float:
        """How far the step keeps its length when every update is halved: 1 wholly, 0 not at all.

        Differences of steps leave out what the server carries over from earlier rounds.
        """
        view = self._view
        with view.sending(Forgery(view.honest_moments()[0])) as updates:
            scaled = (replace(updates, deltas=updates.deltas * by) for by in (1, 0.5, -1))
            try:
                whole, half, opposite = (
                    view.understudy.fork(self._draw).play(each).model.weights for each in scaled
                )
            except Exception:  # Attackers can't send these, so a failure is not the rule's fault.
                return 0.0
        growth = 4 * (whole - half).norm() / (whole - opposite).norm()
        return float(1 - growth.nan_to_num(1.0).clamp(0, 1))

    def rows(
        self, mixtures: Mixtures, aim: Tensor, effort: Effort, quiet: Tensor | None = None
    ) -> Tensor:
        """A candidate scores the step's product with `aim`, plus a little for its standing.

        `quiet` is sent if it does nearly as well, since no rehearsal shows a detector that is slow.
        """
        view, memory = self._view, self._memory
        if not memory.get("remembers") and (
            "genes" not in memory or view.round % _TEST_MEMORY_EVERY == 0
        ):
            memory["remembers"] = self._remembers(aim)
        worth = _STANDING * memory["remembers"] * min(1, view.understudy.rounds_left / _ENDGAME)
        ids, honest_ids = view.ids, view.honest_ids

        def scores(forgery: Forgery) -> Iterator[float]:
            for draw in range(self._draw, self._draw + effort.draws):
                yield score(rehearsed(view, forgery, view.understudy.fork(draw)))

        def score(played: Rehearsal | None) -> float:
            if played is None:
                return -math.inf
            moved = float((played.model.weights - view.weights) @ aim)
            if not math.isfinite(moved):
                return math.inf
            if not (worth and played.weights):
                return moved
            kept = sum(played.weights.get(client, 0) for client in ids) * view.n / len(ids)
            excluded = np.mean([not played.weights.get(client) for client in honest_ids])
            return moved + worth * (min(kept, 2) + float(excluded))

        start, rng = memory.get("genes"), view.keys.rng("planner", view.round)
        credit = memory.setdefault("credit", np.zeros(3))
        if start is None:
            effort = effort._replace(candidates=_FIRST_BUDGET * effort.candidates)
        memory["genes"] = Evolution(scores, len(ids), mixtures, credit, rng, effort).run(start)
        best = mixtures(memory["genes"])
        if quiet is not None:
            rivals = Forgery(view.honest_moments()[0]), Forgery(quiet.repeat(len(ids), 1)), best
            none, less, most = (sum(scores(forgery)) for forgery in rivals)
            best = rivals[1] if less - none >= _NEARLY * (most - none) else best
        rows = view.send(best)
        memory["sent"] = memory.get("sent", {}) | dict(zip(ids, rows, strict=True))
        return rows

    def _remembers(self, direction: Tensor) -> bool:
        """Whether one round's updates change the clients' weights in the next."""
        view, found = self._view, []
        mean, deviation = view.honest_moments()
        for push in (0, deviation.norm() * unit(direction)):
            understudy = view.understudy.fork(self._draw)
            rehearsed(view, Forgery(mean + 2 * push), understudy)
            played = rehearsed(view, Forgery(mean), understudy)
            found.append(played and played.weights)
        return bool(found[0] != found[1])


class Unrehearsed:
    """For attackers who don't: it climbs a ladder of bolder pushes while more gets through."""

    def __init__(self, view: View, memory: dict[str, Any]) -> None:
        self._view, self._memory = view, memory

    def rows(self, known: Tensor, push: Tensor, expected_step: Tensor) -> Tensor:
        """`known` are the true updates that the attackers can see."""
        view, memory = self._view, self._memory
        gains = memory.setdefault("gains", {})
        if "gain" in memory:
            rung, gain = memory.pop("gain")
            gains[rung] = (gain + gains.get(rung, gain)) / 2
        rung = max(gains, key=gains.__getitem__, default=0)
        others = [r for r in (rung + 1, rung - 1) if 0 <= r < len(_LADDER)]
        if untried := [r for r in (rung, *others, len(_LADDER) - 1) if r not in gains]:
            rung = untried[0]
        elif view.round % _RETRY_EVERY == 0:
            rung = others[view.round // _RETRY_EVERY % len(others)]
        mean = known.mean(dim=0)
        spread = (known - mean).norm(dim=1).median() if len(known) > 1 else mean.norm()
        kept, length = _LADDER[rung]
        memory["tried"] = rung, view.weights + expected_step, push
        view.log["length"] = length
        return kept * mean + length * spread * push

    @staticmethod
    def observe(memory: dict[str, Any], weights: Tensor) -> None:
        if "tried" in memory:
            rung, unpushed, push = memory.pop("tried")
            memory["gain"] = rung, float(((weights - unpushed) @ push).nan_to_num())
