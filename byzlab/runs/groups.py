"""Dividing the clients into groups that train apart, and what would let one reach another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from byzlab.algorithms.base import PrivateAlgorithm, build_algorithm
from byzlab.config.aliases import DEFENCE
from byzlab.config.components import locate, resolve
from byzlab.config.settings import Settings
from byzlab.core.randomness import Keys
from byzlab.engines.workload import Workload
from byzlab.errors import InputError, TooFewRows
from byzlab.objectives import Classification
from byzlab.protocol.judgement import cohort_f
from byzlab.protocol.transport import InProcess

if TYPE_CHECKING:
    from aggregators import Defence


@dataclass(frozen=True)
class ClientGroup:
    clients: list[int]
    per_round: int
    keys: Keys
    defence: "Defence"  # its own, told its share of f


def divide_clients(settings: Settings, workload: Workload, defence: "Defence") -> list[ClientGroup]:
    """No groups, unless the defence asks for them."""
    if (grouping := defence.needs.grouping) is None:
        return []
    rule = f"aggregator={settings.aggregator.get('name')}"
    for reason in _obstacles(settings, workload):
        raise InputError(f"{rule} keeps a model for each group, so {reason}")
    clients, keys = workload.data.num_clients, workload.keys
    cohort = min(settings.per_round or clients, clients)
    real_cohort = min(cohort, clients - len(workload.data.fakes))
    count = grouping.count or _most_groups(defence, clients, cohort, real_cohort)
    if count > cohort:
        raise InputError(f"aggregator.groups = {count} exceeds the {cohort} clients of a round")
    if (refusal := _refusal(defence, clients, cohort, count)) is not None:
        raise InputError(f"{rule} gives its base too few clients: {refusal}")
    group_of, groups = deal(clients, count, keys), []
    seats = np.bincount(group_of[:cohort], minlength=count).tolist()
    for number in range(count):
        members = np.flatnonzero(group_of == number).tolist()
        f = cohort_f(defence.f, len(members), clients)
        own = resolve(DEFENCE)(settings.aggregator, settings.pre, f).of_one_group()
        groups.append(ClientGroup(members, seats[number], keys.branch("group", number), own))
    return groups


def deal(clients: int, groups: int, keys: Keys) -> np.ndarray:
    """Each client's group. Every `groups` consecutive ids go to different ones, in a random order.

    So the sizes differ by one at most, and a client that joins moves nobody else.
    """
    blocks = range(-(-clients // groups))
    return np.concatenate([keys.rng("groups", b).permutation(groups) for b in blocks])[:clients]


def _most_groups(defence: "Defence", clients: int, cohort: int, real_cohort: int) -> int:
    counts = range(real_cohort // 2, 1, -1)
    return next((n for n in counts if _refusal(defence, clients, cohort, n) is None), 1)


def _refusal(defence: "Defence", clients: int, cohort: int, count: int) -> str | None:
    """Why a group's own defence would refuse some group, if it would."""
    for size in {clients // count, -(-clients // count)}:
        for rows in {size} if cohort == clients else {cohort // count, -(-cohort // count)}:
            f = cohort_f(cohort_f(defence.f, size, clients), rows, size)
            try:
                defence.of_one_group().check(rows, f)
            except TooFewRows as error:
                return f"{error}. " + ("Lower aggregator.groups, or f" if count > 1 else "Lower f")
    return None


def _obstacles(settings: Settings, workload: Workload) -> Iterator[str]:
    if not isinstance(workload.objective, Classification):
        yield "the models need classes to vote for: set objective=classification"
    if settings.early_stop.patience is not None:
        yield "early stopping would let one client's report end the other groups' training"
    if settings.evaluation.unseen:
        yield "evaluation.unseen would take clients out of some groups, depending on who attacks"
    if settings.finetune.is_on:
        yield "there is no one model to fine-tune"
    if "_target_" in settings.repair:
        yield "there is no one model to repair"
    if settings.baseline != "none":
        yield f"baseline={settings.baseline} has no use"
    if isinstance(build_algorithm(settings.algorithm), PrivateAlgorithm):
        yield "the privacy account, which follows one server, would not hold"
    if locate(settings.transport, "transport") is not InProcess:
        yield "it needs transport=in_process: a worker serves one model a round"
