"""What differential privacy requires of a run's other settings."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

from byzlab.algorithms.base import Algorithm
from byzlab.algorithms.budget import Budget
from byzlab.algorithms.dp_sgd import DPSGD
from byzlab.config.components import Node
from byzlab.config.settings import Settings
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.protocol.plan import Plan
from byzlab.selection.base import Selector
from byzlab.selection.poisson import Poisson
from byzlab.selection.sampling import DataSize, Uniform

if TYPE_CHECKING:
    from aggregators import Defence
    from aggregators.dp_fedavg import DPFedAvg
    from clients import Population

_RATE_SCHEDULES = ("constant", "cosine", "step_decay")


def prepare_clients(
    algorithm: Algorithm, settings: Settings, population: "Population", has_own_data: bool
) -> None:
    """Give DP-SGD its noise. Every process that trains works it out alike."""
    if not isinstance(algorithm, DPSGD):
        return
    if has_own_data:
        _refuse("algorithm=dp_sgd", ["the server can't account for a worker's own data"])
    if population.is_resident:
        _refuse("algorithm=dp_sgd", ["a client of your own may take steps that are not counted"])
    algorithm.budget.salt = _salt(settings)
    algorithm.prepare(population.workload, settings.rounds)


def private_selector(
    selector: Selector,
    settings: Settings,
    workload: Workload,
    plan: Plan,
    defence: "Defence",
) -> Selector:
    """Refuse what would void the run's guarantee, and return the selector that it needs."""
    if isinstance(plan.algorithm, DPSGD):
        _refuse("algorithm=dp_sgd", _record_faults(selector, settings, workload, defence))
    if (rule := private_rule(defence)) is None:
        return selector
    _refuse("aggregator=dp_fedavg", _client_faults(selector, settings, workload, plan, defence))
    rule.budget.salt = _salt(settings)
    rule.prepare(plan.per_round, len(plan.participants), plan.rounds)
    return Poisson(rule.rate, rule.budget)


def _salt(settings: Settings) -> int | None:
    start = (settings.start_from or {}).get("file_sha256")
    return start and int(str(start), 16)


def private_rule(defence: "Defence") -> "DPFedAvg | None":
    has_budget = isinstance(getattr(defence.rule, "budget", None), Budget)
    return cast("DPFedAvg", defence.rule) if has_budget else None


def _client_faults(
    selector: Selector, settings: Settings, workload: Workload, plan: Plan, defence: "Defence"
) -> Iterator[str]:
    if type(selector) is not Uniform:
        yield "each client must join by its own coin: leave selection=uniform"
    if settings.schedule.get("name") != "synchronous" or settings.schedule.get("over_selection"):
        yield "one reply could displace another: use schedule=synchronous, with no over_selection"
    if settings.baseline == "local":
        yield "each client would keep a model of its own, which gets no noise"
    if defence.pre:
        yield "a pre-aggregator may let one client change the others' rows: set pre=none"
    if settings.collection.get("name") != "plain":
        yield "it must see each update to clip it: set collection=plain"
    if plan.payload_shapes:
        yield "the local algorithm's replies would reach the model without noise"
    if not _is_among(settings.instructions, (*_RATE_SCHEDULES, "table")):
        yield "a client's instructions may depend on the others: use a rate schedule or a table"
    if settings.early_stop.patience is not None:
        yield "early stopping reads the clients' data without noise"
    yield from _shared_faults(workload)


def _record_faults(
    selector: Selector, settings: Settings, workload: Workload, defence: "Defence"
) -> Iterator[str]:
    yield from _shared_faults(workload)
    if workload.traits.mixes_samples:
        yield "a sample's gradient depends on the rest of its batch, as under BatchNorm"
    if type(selector) not in (Uniform, DataSize):
        yield "the selection may read losses, which have no noise: use uniform or data_size"
    if not _is_among(settings.instructions, _RATE_SCHEDULES):
        yield "the instructions may change the number of steps: use a rate schedule"
    if defence.rule.asks_clients:
        yield "the rule asks clients for losses, which have no noise"
    if private_rule(defence):
        yield "a run has one epsilon, and dp_fedavg would give another"


def _shared_faults(workload: Workload) -> Iterator[str]:
    if workload.layout.read(workload.model).buffers:
        yield "buffers, such as BatchNorm's statistics, would leave the clients without noise"
    if np.bincount(np.concatenate(workload.data.shards).astype(int)).max() > 1:
        yield "the partition holds a sample twice"


def _is_among(policy: Node | None, names: tuple[str, ...]) -> bool:
    return policy is None or (policy.get("name") in names and _is_among(policy.get("base"), names))


def _refuse(method: str, faults: Iterable[str]) -> None:
    for reason in faults:
        raise InputError(f"{method} would give no guarantee here, since {reason}")
