"""A run's closing vote, under a rule that has one. The rule itself never sees test data."""

from torch import nn

from byzlab.algorithms import Algorithm
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Task
from byzlab.engines.batches import Batches
from byzlab.errors import InputError
from byzlab.evaluation.smoothing import Smoothing, smoothed_fields, trigger_factor
from byzlab.instructions.base import Policy
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.selection.sampling import Uniform


class Certificate(Measure):
    def __init__(self, smoothing: Smoothing) -> None:
        self._smoothing, self._vote = smoothing, smoothing.vote

    def prepare(self) -> None:
        if self._vote.copies and not self.run.workload.data.dataset.has_classes:
            raise InputError("a vote needs classes: set aggregator.vote.copies=0")
        if self._vote.threat is not None:
            self._check_threat(self._vote.threat.round)

    def summarise(self, rows: Rows) -> Fields:
        vote, workload, rule, factor = self._vote, self.run.workload, self._smoothing, None
        if not vote.copies or self.run.has_diverged:
            return {}
        model, rounds = self.run.server.model, self.run.server.round - 1
        if vote.threat is not None and vote.threat.round < rounds:
            movement = self._largest_movement(model)
            factor = trigger_factor(vote.threat, vote, rule.radius, rule.std, rounds, movement)
        function, test = workload.function().with_buffers(model.buffers), workload.data.dataset.test
        rng = workload.keys.rng("vote")
        return smoothed_fields(vote, function, model.weights, test, rng, factor)

    def _largest_movement(self, model: ModelState) -> float:
        """Any client may be the attacker."""
        workload, instruction = self.run.workload, self.run.workload.default_instruction
        sizes = list(map(len, workload.data.shards))
        largest = max(range(len(sizes)), key=sizes.__getitem__)
        steps = len(Batches(workload, Task(largest, 1, model, instruction)).steps)
        by_size = self.run.server.defence.needs.weighting != "uniform"
        return instruction.lr * steps * (sizes[largest] / sum(sizes) if by_size else 1 / len(sizes))

    def _check_threat(self, threat_round: int) -> None:
        settings, server, local = self.run.settings, self.run.server, self.run.settings.local
        layers = [m for m in self.run.workload.model.modules() if list(m.parameters(recurse=False))]
        needs = {
            "a vote": self._vote.copies > 0,
            "logistic regression: set model=logreg": list(map(type, layers)) == [nn.Linear],
            "noise in training: set aggregator.std": self._smoothing.std > 0,
            "a round after the threat's": threat_round < settings.rounds,
            "every client in every round": settings.per_round is None
            and type(server.selector) is Uniform
            and not server.schedule.loses_replies
            and not settings.evaluation.unseen,
            "plain SGD at one rate": local.lr > 0
            and not (local.momentum or local.optimizer)
            and type(server.plan.algorithm) is Algorithm
            and type(server.policy) is Policy,
            "the model as it was trained: set repair=none": server.plan.repair.repair is None,
            "the plain mean: set pre=none, with no rule around it": (
                not server.defence.needs.has_outer_stage
            ),
        }
        if lacking := [need for need, is_met in needs.items() if not is_met]:
            raise InputError(f"the certificate for aggregator.vote.threat needs {lacking[0]}")
