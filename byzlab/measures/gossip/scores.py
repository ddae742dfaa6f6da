"""The honest nodes' own models, each on the whole test set."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, cast

import numpy as np

from byzlab.core.layout import ModelState
from byzlab.core.metric_info import MetricInfo
from byzlab.data.dataset import Split
from byzlab.evaluation.model import evaluate, success_fields
from byzlab.gossip.round import Gossip
from byzlab.measures.attack_success import AttackSuccess, Unpoisoned
from byzlab.measures.base import Fields, Measure, Rows


class NodeScores(Measure):
    """Each metric is the nodes' mean. Only the last round has more than the headline and loss."""

    def __init__(self, nodes: Gossip) -> None:
        self._nodes = nodes

    def prepare(self) -> None:
        workload = self.run.workload
        self._function, self._test = workload.function(), workload.data.dataset.test
        self._objective, self._name = workload.objective, workload.objective.headline
        held_out = np.concatenate(list(workload.data.validation_shards.values()))
        self._validation = workload.data.dataset.train.take(held_out) if len(held_out) else None
        self._info = workload.objective.declarations()[self._name]
        prefixes = "worst_node", "node", "averaged_model", "no_communication"
        self.metric_info = {f"{prefix}_{self._name}": self._info for prefix in prefixes} | {
            "consensus_distance": MetricInfo(False)
        }

    def evaluate(self) -> Fields | None:
        nodes, name, chance = self._nodes, self._name, self._objective.when_diverged()
        is_last, honest = nodes.round > self.run.settings.rounds, nodes.network.honest.tolist()
        scored = {node: self._scores(nodes.model_of(node), self._test, is_last) for node in honest}
        sound = {node: scores for node, scores in scored.items() if scores is not None}
        if not sound or (chance is None and len(sound) < len(honest)):
            return None
        own: dict[int, Any] = {
            node: sound[node][name] if node in sound else chance for node in honest
        }
        fields = _means(list(sound.values())) | _means([{name: value} for value in own.values()])
        averaged = self._scores(nodes.model, self._test) or {}
        fields |= {
            f"node_{name}": [own.get(node) for node in range(nodes.network.size)],
            f"averaged_model_{name}": averaged.get(name, chance),
            "consensus_distance": self._consensus_distance(list(sound)),
        }
        if self._info.higher_is_better is not None and None not in own.values():
            worst = min if self._info.higher_is_better else max
            fields["worst_node"] = node = worst(honest, key=own.__getitem__)
            fields[f"worst_node_{name}"] = own[node]
        if self._validation is not None:
            fields |= self._validated(honest, self._validation)
        return fields | ({"nodes_diverged": len(own) - len(sound)} if len(sound) < len(own) else {})

    def summarise(self, rows: Rows) -> Fields:
        if not self.run.has_diverged:
            return {}
        return {f"worst_node_{self._name}": self._objective.when_diverged()}

    def _validated(self, honest: list[int], samples: Split) -> Fields:
        """The nodes' mean on everyone's held-out samples, as the test set covers everyone."""
        destroyed = {self._name: self._objective.when_diverged(), "loss": None}
        scores = [self._scores(self._nodes.model_of(node), samples) or destroyed for node in honest]
        return {f"validation_{name}": mean for name, mean in _means(scores).items()}

    def _scores(self, model: ModelState, samples: Split, is_whole: bool = False) -> Fields | None:
        """None if the model's outputs are not finite."""
        if is_whole:
            return evaluate(self._function, model, samples)
        losses, outputs = self._function.judge(model, samples)
        if not outputs.isfinite().all():
            return None
        loss = float(losses.numpy(force=True).mean())
        if self._name == "loss":
            return {"loss": loss}
        return {self._name: self._objective.score(outputs, samples.labels), "loss": loss}

    def _consensus_distance(self, honest: list[int]) -> float:
        models = [self._nodes.model_of(node).weights for node in honest]
        mean = sum(weights.double() for weights in models) / len(models)
        return fmean(np.square((weights - mean).numpy(force=True)).sum() for weights in models)


class NodeSuccess(AttackSuccess):
    """A targeted attack's success, as the mean over the honest nodes' own models."""

    def __init__(self, nodes: Gossip, unpoisoned: Unpoisoned | None) -> None:
        super().__init__(unpoisoned)
        self._nodes = nodes

    def evaluate(self) -> Fields:
        fields = success_fields(self._mean_success(self._nodes))
        if self.unpoisoned and self.unpoisoned.model_at(self._nodes.round):
            twin = cast(Gossip, self.unpoisoned.server)
            fields |= success_fields(self._mean_success(twin), "unpoisoned_success")
        return fields

    def _mean_success(self, nodes: Gossip) -> dict[str, float]:
        adversary, honest = self.run.adversary, self._nodes.network.honest.tolist()
        groups = {group.name: min(group.members) for group in adversary.targeted if group.members}
        rates = [adversary.success(list(groups.values()), nodes.model_of(node)) for node in honest]
        means = zip(groups, np.mean(rates, axis=0).tolist(), strict=True)
        return {name: rate for name, rate in means if rate >= 0}


def _means(scores: Sequence[Mapping[str, Any]]) -> Fields:
    """Of each number or array. Counts, such as a confusion matrix, are added up."""
    fields: Fields = {}
    for name in scores[0]:
        values = np.array([own.get(name) for own in scores])
        if values.dtype.kind in "iu" and values.ndim > 1:
            fields[name] = values.sum(axis=0).tolist()
        else:
            fields[name] = values.mean(axis=0).tolist() if values.dtype.kind in "iuf" else None
    return fields
