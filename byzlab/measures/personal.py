"""How each honest client fares with the model that it uses."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, pstdev

import numpy as np

from byzlab.algorithms import Personalised
from byzlab.core.layout import ModelState
from byzlab.evaluation.clients import Scores, pooled_scores, scored_clients
from byzlab.measures.attack_success import AttackSuccess
from byzlab.measures.base import Fields, RunView
from byzlab.protocol.messages import ClientInfo

_LEAST_JUDGED = 100  # triggered samples for each model


def fairness(run: RunView, tests: Scores, infos: Mapping[int, ClientInfo]) -> Fields:
    """The honest clients' scores on their own test samples: pooled, at worst, and by group."""
    objective, name = run.workload.objective, run.workload.objective.headline
    sizes = {client: info.num_test_samples for client, info in infos.items()}
    if not (honest := scored_clients(objective, {c: tests[c] for c in run.honest}, sizes)):
        return {}

    def pooled(clients: Sequence[int]) -> float:
        return pooled_scores(objective, {c: tests[c] for c in clients}, sizes)[name]

    values, worst = [tests[c][name] for c in honest], min if objective.higher_is_better else max
    fields: Fields = {
        f"personal_{name}": pooled(honest),
        f"worst_client_{name}": worst(values),
        f"spread_of_{name}": pstdev(values) if np.isfinite(values).all() else np.nan,
    }
    if len(members := _grouped(run, [infos[client] for client in honest])) > 1:
        by_group = {group: pooled(clients) for group, clients in sorted(members.items())}
        fields[f"group_{name}"], fields[f"worst_group_{name}"] = by_group, worst(by_group.values())
    return fields | floor(run, infos.values())


def floor(run: RunView, infos: Iterable[ClientInfo]) -> Fields:
    """What the honest clients have reached alone, in the rounds so far."""
    if not (isinstance(algorithm := run.population.algorithm, Personalised) and algorithm.floor):
        return {}
    pool, objective = run.server.pool, run.workload.objective
    sizes = {info.id: info.num_test_samples for info in infos}
    pooled = pooled_scores(objective, pool.test(run.honest, None), sizes)
    return {f"local_{objective.headline}": pooled[objective.headline]}


def _grouped(run: RunView, infos: Sequence[ClientInfo]) -> dict[str, list[int]]:
    """By the groups that the data names or, failing those, by each client's commonest class."""
    data, members = run.workload.data, defaultdict(list)
    named = {info.id: info.group for info in infos}
    if not any(named.values()):
        # A worker may have brought other data.
        is_known = all(info.num_train_samples == len(data.shards[info.id]) for info in infos)
        if not (data.dataset.has_classes and is_known):
            return {}
        named = {c: f"mostly_{top}" for c, top in enumerate(data.class_counts().argmax(axis=1))}
    for info in infos:
        members[named[info.id] or "none"].append(info.id)
    return members


class PersonalSuccess(AttackSuccess):
    """The mean over the honest clients' own models, among which the triggered samples are dealt."""

    def _success_on(self, model: ModelState, is_twins: bool = False) -> dict[str, float]:
        run, rates = self.run, defaultdict(list)
        population = self.unpoisoned.population if is_twins and self.unpoisoned else run.population
        function, sets = run.workload.whole().function(), run.adversary.success_sets()
        for position, client in enumerate(run.honest):
            own = population.personal_model(client, model)
            for name, samples in sets.items():
                count = max(-(-len(samples) // len(run.honest)), min(len(samples), _LEAST_JUDGED))
                order = run.workload.keys.rng("success samples").permutation(len(samples))
                dealt = samples.take(order[(position * count + np.arange(count)) % len(samples)])
                outputs = function.outputs(own, dealt.inputs.detach())
                rates[name].append(function.objective.success(outputs, dealt.labels))
        return {name: fmean(values) for name, values in rates.items()}
