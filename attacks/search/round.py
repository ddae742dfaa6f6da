"""How one round's rehearsals are spent."""

from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from ..base import Scene, View
from .directions import AttackDirections
from .forge import Forge
from .goals import RUINED, Goal
from .gradients import InspectedCoordinates, score_gradients
from .patience import BLATANT, EXEMPLARY, ORDINARY, best_wait
from .recipes import OPTIONS, Recipe, RecipeSampler
from .trials import Trial, Trials

_KEPT = 4  # recipes that go on to the next round
_PLAN_EVERY = 8
_PLANNING_SHARE, _FRESH_SHARE, _TUNING_SHARE = 0.7, 0.5, 0.15
_GRADIENT_STEPS = (0.5, 0.1)  # as shares of the push's length
_FINALISTS, _REPEATS = 3, 2
_STAPLES = ("mean", "goal")
_NEGLIGIBLE = 1e-3


class RoundSearch:
    """`memory` is the attack's state, which this reads and updates."""

    def __init__(
        self,
        scene: Scene,
        view: View,
        goal: Goal,
        memory: dict[str, Any],
        budget: int,
        horizon: float,
    ) -> None:
        self._view, self._goal, self._memory, self._budget = view, goal, memory, budget
        self._rng = view.keys.rng("search", view.round)
        self._inspected = InspectedCoordinates(memory.setdefault("inspected", {}))
        self._directions = AttackDirections(scene, view, goal, memory)
        self._forge = Forge(view, self._directions, self._inspected, memory)
        self._trials = Trials(view, goal, self._directions.mean, budget, horizon)
        self._tried: list[Trial] = []

    def choose(self) -> Trial:
        memory, trials = self._memory, self._trials
        self._plan()
        is_waiting = self._view.round < memory.get("strikes_in", 0)
        if is_waiting:
            best = replace(trials.behaved, forgery=self._forge(Recipe(**memory["behaviour"])))
        else:
            best = self._search()
        self._remember(best)
        log = self._view.log
        log["sent"] = "harmless updates" if best.recipe is None else best.recipe.describe()
        log["gain"] = float(np.nan_to_num(best.harm - trials.behaved.harm))
        log["rehearsals"] = self._budget - trials.left
        log["builds_on_last"] = best.recipe is not None and best.recipe.base == "last"
        if is_waiting:
            log["strikes_in"] = memory["strikes_in"]
        return best

    def _plan(self) -> None:
        memory, number, left = self._memory, self._view.round, self._view.understudy.rounds_left
        budget = int(self._budget * _PLANNING_SHARE)
        is_due = number >= memory.get("plans_in", 0) and self._trials.behaved.harm < RUINED
        if not (is_due and left and budget >= 12 and self._goal.can_be_ruined):
            return
        strikes = [(r, self._forge(r)) for r in (BLATANT, *self._kept()[:1])]
        memory["plans_in"], memory["plans"] = number + _PLAN_EVERY, memory.get("plans", 0) + 1
        # One behaviour gets a small budget and the other the rest, and they take turns.
        glance = 2 * len(strikes) + 2
        order = (EXEMPLARY, ORDINARY) if memory["plans"] % 2 else (ORDINARY, EXEMPLARY)
        for behaviour, share in zip(order, (glance, budget - glance), strict=True):
            if plan := best_wait(self._trials, self._forge(behaviour), strikes, share, left):
                memory["strikes_in"], memory["behaviour"] = number + plan[0], asdict(behaviour)
                memory["plans_in"] = memory["strikes_in"] + 1
                memory["kept"] = [asdict(plan[1]), *memory.get("kept", [])][:_KEPT]
                return

    def _search(self) -> Trial:
        trials = self._trials
        is_random = self._is_random()
        self._look()
        sampler = RecipeSampler(self._rng, self._memory.setdefault("credit", {}), self._barred())
        held_back = min(trials.left // 4, _FINALISTS * _REPEATS) if is_random else 0
        if self._memory.get("has_gradient", True) and trials.left > 16:
            held_back += 1 + len(_GRADIENT_STEPS)
        for recipe in self._kept()[: max(1, trials.left // 4)]:
            self._try(recipe)
        self._tune_staples(trials.left // 12)
        spendable = trials.left - held_back
        for _ in range(max(1, int(spendable * _FRESH_SHARE))):
            self._try(sampler.fresh())
        tuning = int(spendable * _TUNING_SHARE)
        while trials.left > held_back + tuning:
            leaders = self._leaders()
            parent = leaders[min(len(leaders) - 1, self._rng.geometric(0.6) - 1)]
            self._try(sampler.varied(_recipe(parent)))
        self._tune(self._leaders()[0], tuning)
        if self._memory.get("has_gradient", True) and held_back > len(_GRADIENT_STEPS):
            self._climb()
        best = self._confirmed() if is_random else self._leaders()[0]
        self._memory["kept"] = [asdict(_recipe(trial)) for trial in self._leaders()[:_KEPT]]
        if best.harm <= trials.behaved.harm:
            return trials.behaved
        sampler.reward(_recipe(best))
        return best

    def _try(self, recipe: Recipe) -> Trial:
        self._tried.append(trial := self._trials.run(recipe, self._forge(recipe)))
        return trial

    def _kept(self) -> list[Recipe]:
        return [Recipe(**genes) for genes in self._memory.get("kept", [])]

    def _leaders(self) -> list[Trial]:
        """The best trial for each way of pushing, best first."""
        leaders: dict[object, Trial] = {}
        for trial in sorted(self._tried, key=lambda trial: -trial.harm):
            recipe = _recipe(trial)
            leaders.setdefault((recipe.direction, recipe.where, recipe.disguise), trial)
        return list(leaders.values())

    def _barred(self) -> dict[str, set[Any]]:
        barred: dict[str, set[Any]] = {}
        if not any(values.is_floating_point() for values in self._view.own_buffers.values()):
            barred["buffers"] = set(OPTIONS["buffers"]) - {"true"}
        if not self._inspected.leave_room:
            barred["disguise"] = {"blind"}
        return barred

    def _tune_staples(self, count: int) -> None:
        """Tune the simplest recipes every round, so that complex ones can't displace them."""
        scales = self._memory.setdefault("staples", {})
        for direction in _STAPLES if count else ():
            start = self._try(Recipe(direction=direction, scale=scales.get(direction, -0.3)))
            best = self._tune(start, count - 1)
            is_flat = best.harm <= self._trials.behaved.harm + _NEGLIGIBLE
            # Rows that are rejected give no slope, so start again from a smaller scale.
            again = float(self._rng.uniform(-1, 0.3))
            scales[direction] = again if is_flat else min(_recipe(best).scale, 2.0)

    def _tune(self, best: Trial, count: int) -> Trial:
        """Harm peaks just short of the scale at which the rows are rejected, so close in on it."""
        step = 0.25 * self._rng.random() ** 0.5
        for _ in range(count):
            if (trial := self._try(_recipe(best).scaled(step))).harm > best.harm:
                best, step = trial, step * 1.5
            else:
                step *= 0.4 if step > 0.03 else -2 if step > 0 else -0.4
        return best

    def _is_random(self) -> bool:
        if not self._memory.get("is_random") and self._trials.left > 8:
            again = self._trials.run(None, self._trials.behaved.forgery)
            self._memory["is_random"] = again.harm != self._trials.behaved.harm
        return bool(self._memory.get("is_random"))

    def _confirmed(self) -> Trial:
        """The best on average, since the best single trial may have had a lucky draw."""
        finalists, means = self._leaders()[:_FINALISTS], []
        repeats = self._trials.left // len(finalists)
        for trial in finalists:
            again = (self._trials.run(trial.recipe, trial.forgery) for _ in range(repeats))
            means.append(replace(trial, harm=fmean([trial.harm, *(t.harm for t in again)])))
        return max(means, key=lambda trial: trial.harm)

    def _look(self) -> None:
        """Learn from autograd which directions the rule's scores depend on."""
        memory = self._memory
        if not (memory.get("has_scores", True) and self._inspected.are_growing):
            return
        if self._trials.left < 16:
            return
        scattered = Recipe(base="own", direction="held", spread="fanned", jitter=0.0, scale=-1.0)
        traced = self._trials.trace(self._forge(scattered))
        memory["has_scores"] = traced is not None
        if traced is not None and traced[2]:
            seed = int(self._rng.integers(1 << 62))
            try:
                self._inspected.add(score_gradients(traced[2], traced[0], seed))
            except RuntimeError:  # The rule overwrote something that the backward pass needs.
                memory["has_scores"] = False
        if self._inspected.leave_room:
            for scale in (1.5, 4.0):
                self._try(Recipe(base="own", disguise="blind", scale=scale))

    def _climb(self) -> None:
        """Move the best rows along the gradient of the harm through the rule."""
        best = self._leaders()[0]
        traced = self._trials.trace(best.forgery)
        if traced is None:
            self._memory["has_gradient"] = False
            return
        rows, rehearsal, _ = traced
        try:
            slope = self._goal.slope(rehearsal.model.weights)
            (gradient,) = torch.autograd.grad(rehearsal.delta, rows, slope)
        except RuntimeError:
            self._memory["has_gradient"] = False
            return
        rows = rows.detach()
        reach = (rows - self._directions.mean).norm(dim=1, keepdim=True)
        step = (gradient / gradient.norm(dim=1, keepdim=True) * reach).nan_to_num(0.0, 0.0, 0.0)
        for share in _GRADIENT_STEPS:
            forgery = replace(best.forgery, rows=(rows + share * step).nan_to_num())
            self._tried.append(self._trials.run(best.recipe, forgery))

    def _remember(self, best: Trial) -> None:
        memory, view, behaved = self._memory, self._view, self._trials.behaved.rehearsal
        memory["weights"] = view.weights
        memory["sent"] = memory.get("sent", {}) | dict(
            zip(view.ids, best.forgery.rows, strict=True)
        )
        if best.rehearsal is not None and behaved is not None and best.recipe is not None:
            pushed = (best.rehearsal.delta - behaved.delta).nan_to_num(0.0, 0.0, 0.0)
            memory["bias"] = (memory.get("bias", 0) + pushed).nan_to_num()


def _recipe(trial: Trial) -> Recipe:
    assert trial.recipe is not None
    return trial.recipe
