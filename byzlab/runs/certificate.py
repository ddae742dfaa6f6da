"""A run's closing vote, under a rule that has one. The rule itself never sees test data."""

from typing import TYPE_CHECKING, Any

from torch import nn

from byzlab.config.settings import Settings
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Task
from byzlab.engines.batches import Batches
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.evaluation.smoothing import Vote, smoothed_fields, trigger_factor

if TYPE_CHECKING:
    from aggregators import Defence


class Certificate:
    """For a rule with a `vote`, a `radius(round)` and a training `std`, as CRFL has."""

    def __init__(self, settings: Settings, workload: Workload, defence: "Defence") -> None:
        self._rule: Any = defence.rule.core
        vote = getattr(self._rule, "vote", None)
        self._vote = vote if isinstance(vote, Vote) else Vote(copies=0)
        self._workload = workload
        if self._vote.copies and not workload.data.dataset.has_classes:
            raise InputError("a vote needs classes: set aggregator.vote.copies=0")
        if self._vote.threat is not None:
            self._check_threat(settings, defence)

    def summarise(self, model: ModelState, rounds: int) -> dict[str, Any]:
        vote, workload, rule, factor = self._vote, self._workload, self._rule, None
        if not vote.copies:
            return {}
        if vote.threat is not None and vote.threat.round < rounds:
            movement = self._largest_movement(model)
            factor = trigger_factor(vote.threat, vote, rule.radius, rule.std, rounds, movement)
        function, test = workload.function().with_buffers(model.buffers), workload.data.dataset.test
        rng = workload.keys.rng("vote")
        return smoothed_fields(vote, function, model.weights, test, rng, factor)

    def _largest_movement(self, model: ModelState) -> float:
        """Any client may be the attacker."""
        workload, instruction = self._workload, self._workload.default_instruction
        sizes = list(map(len, workload.data.shards))
        largest = max(range(len(sizes)), key=sizes.__getitem__)
        steps = len(Batches(workload, Task(largest, 1, model, instruction)).steps)
        by_size = self._rule.weighting != "uniform"
        return instruction.lr * steps * (sizes[largest] / sum(sizes) if by_size else 1 / len(sizes))

    def _check_threat(self, settings: Settings, defence: "Defence") -> None:
        assert self._vote.threat is not None
        layers = [m for m in self._workload.model.modules() if list(m.parameters(recurse=False))]
        local, schedule = settings.local, settings.schedule
        needs = {
            "a vote": self._vote.copies > 0,
            "logistic regression: set model=logreg": list(map(type, layers)) == [nn.Linear],
            "noise in training: set aggregator.std": self._rule.std > 0,
            "a round after the threat's": self._vote.threat.round < settings.rounds,
            "every client in every round": settings.per_round is None
            and settings.selection.get("name") == "uniform"
            and schedule.get("name") == "synchronous"
            and not (schedule.get("deadline") or schedule.get("dropout"))
            and not settings.evaluation.unseen,
            "plain SGD at one rate": local.lr > 0
            and not (local.momentum or local.optimizer)
            and settings.algorithm.get("name") == "plain"
            and settings.instructions.get("name") == "constant",
            "the plain mean: set pre=none": not defence.pre,
            "the plain mean, and no rule around it": defence.rule is self._rule,
        }
        if lacking := [need for need, is_met in needs.items() if not is_met]:
            raise InputError(f"the certificate for aggregator.vote.threat needs {lacking[0]}")
