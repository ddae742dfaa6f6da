"""What differential privacy requires of a run's other settings."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from byzlab.algorithms.base import Algorithm, PrivateAlgorithm
from byzlab.algorithms.budget import Budget, Exposure
from byzlab.config.settings import Settings
from byzlab.core.run_length import RunLength
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.instructions.base import Policy
from byzlab.instructions.schedules import Cosine, InverseSqrt, StepDecay
from byzlab.instructions.table import InstructionTable
from byzlab.population import Population
from byzlab.protocol.collection import Collection
from byzlab.selection.poisson import Poisson
from byzlab.selection.sampling import DataSize, Uniform

if TYPE_CHECKING:
    from server import Server


def prepare_clients(
    algorithm: Algorithm, settings: Settings, population: Population, has_own_data: bool
) -> None:
    """Give a private algorithm its noise. Every process that trains works it out alike."""
    if not isinstance(algorithm, PrivateAlgorithm):
        return
    if has_own_data:
        _refuse(settings, "algorithm", ["the server can't account for a worker's own data"])
    if population.is_resident:
        _refuse(settings, "algorithm", ["a client of your own may take steps that are not counted"])
    algorithm.budget.salt = _salt(settings)
    algorithm.prepare(population.workload, settings.rounds)


def prepare_server(server: "Server", settings: Settings, workload: Workload) -> None:
    """Refuse what would void the guarantee. A private rule gets its noise and its selector."""
    plan = server.plan
    if isinstance(plan.algorithm, PrivateAlgorithm):
        _refuse(settings, "algorithm", _record_faults(server, workload))
        _note_target(plan.algorithm.budget, plan.length, settings, "algorithm")
    if (budget := server.defence.needs.budget) is not None:
        _refuse(settings, "aggregator", _client_faults(server, settings, workload))
        _note_target(budget, plan.length, settings, "aggregator")
        rate = plan.per_round / len(plan.participants)
        budget.salt, budget.expected_cohort = _salt(settings), plan.per_round
        budget.plan([Exposure(rate, plan.length.rounds)])
        server.selector = Poisson(rate, budget)


def _note_target(budget: Budget, length: RunLength, settings: Settings, group: str) -> None:
    if budget.epsilon is not None:
        length.read_by("the noise")
        for rounds in settings.continued_from:
            _refuse(settings, group, [f"it spent its whole epsilon in the first {rounds} rounds"])


def _salt(settings: Settings) -> int | None:
    start = settings.start_from["file_sha256"]
    return start and int(str(start), 16)


def _client_faults(server: "Server", settings: Settings, workload: Workload) -> Iterator[str]:
    if type(server.selector) is not Uniform:
        yield "each client must join by its own coin: leave selection=uniform"
    if server.schedule.replies_compete:
        yield "one reply could displace another: use schedule=synchronous, with no over_selection"
    if settings.baseline == "local":
        yield "each client would keep a model of its own, which gets no noise"
    if server.defence.needs.has_outer_stage:
        yield "a pre-aggregator may let one client change the others' rows: set pre=none"
    if type(server.collection) is not Collection:
        yield "it must see each update to clip it: set collection=plain"
    if server.plan.payload_shapes:
        yield "the local algorithm's replies would reach the model without noise"
    if not _is_among(server.policy, Policy, InstructionTable):
        yield "a client's instructions may depend on the others: use a rate schedule or a table"
    if settings.early_stop.patience is not None:
        yield "early stopping reads the clients' data without noise"
    yield from _shared_faults(workload)


def _record_faults(server: "Server", workload: Workload) -> Iterator[str]:
    yield from _shared_faults(workload)
    if workload.traits.mixes_samples:
        yield "a sample's gradient depends on the rest of its batch, as under BatchNorm"
    if type(server.selector) not in (Uniform, DataSize):
        yield "the selection may read losses, which have no noise: use uniform or data_size"
    if not _is_among(server.policy, Policy):
        yield "the instructions may change the number of steps: use a rate schedule"
    if server.defence.needs.asks_clients:
        yield "the rule asks clients for losses, which have no noise"
    if server.defence.needs.budget is not None:
        yield "a run has one epsilon, and the aggregator would give another"


def _shared_faults(workload: Workload) -> Iterator[str]:
    if workload.layout.read(workload.model).buffers:
        yield "buffers, such as BatchNorm's statistics, would leave the clients without noise"
    if np.bincount(np.concatenate(workload.data.shards).astype(int)).max() > 1:
        yield "the partition holds a sample twice"


def _is_among(policy: Policy, *kinds: type) -> bool:
    """Under any rate schedules. A subclass doesn't count, since it may do anything."""
    schedules = Cosine, InverseSqrt, StepDecay
    while isinstance(policy, schedules) and type(policy) in schedules:
        policy = policy.base
    return type(policy) in kinds


def _refuse(settings: Settings, group: str, faults: Iterable[str]) -> None:
    method = f"{group}={vars(settings)[group].get('name')}"
    for reason in faults:
        raise InputError(f"{method} would give no guarantee here, since {reason}")
