"""From a config to a simulation. Every bad setting fails here, before anything is written."""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING

from torch import Tensor

from byzlab.algorithms.base import Algorithm, PrivateAlgorithm, build_algorithm, payload_sizes
from byzlab.config.aliases import ADVERSARY, DEFENCE, POPULATION
from byzlab.config.components import Node, build, call, parameters_of, resolve
from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.attributes import Attributes
from byzlab.core.compiling import matrices_repay_compiling
from byzlab.core.doubles import Double, set_apart
from byzlab.core.layout import ModelState
from byzlab.core.reach import Reach, is_machinery
from byzlab.core.run_length import RunLength
from byzlab.core.state import Stateful
from byzlab.core.tasks import Instruction
from byzlab.data.federated import FederatedData, ReplacedShards
from byzlab.data.holdout import choose_unseen, withhold_validation
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.measures.attack_success import (
    AttackSuccess,
    Unpoisoned,
    needs_unpoisoned,
    without_attack,
)
from byzlab.measures.base import Measure
from byzlab.measures.before_repair import BeforeRepair
from byzlab.measures.certificate import Certificate
from byzlab.measures.client_evaluation import ClientEvaluation
from byzlab.measures.detection import Detection
from byzlab.measures.privacy_account import PrivacyAccount
from byzlab.measures.progress import Costs, Norms, TestScores
from byzlab.network.host import Host
from byzlab.protocol.plan import Plan, Root
from byzlab.protocol.pool import Pool
from byzlab.protocol.resources import Resources
from byzlab.repairs.stage import RepairStage, repair_stage
from byzlab.runs.baselines import Isolated, pool_data
from byzlab.runs.conflicts import refuse_conflicts, refuse_exposure, refuse_server_conflicts
from byzlab.runs.deadlines import refuse_impossible_deadline
from byzlab.runs.fake_clients import add_fake_clients
from byzlab.runs.memory import check_batches, check_memory
from byzlab.runs.privacy import prepare_clients, prepare_server
from byzlab.runs.simulation import Simulation
from byzlab.runs.workloads import load_workload
from byzlab.store.dependencies import Dependencies
from byzlab.store.pinning import pinned
from byzlab.store.sources import discounting_own_changes, users_code

if TYPE_CHECKING:
    from aggregators import Defence
    from attacks.support.adversary import Adversary
    from clients import Population
    from server import Server

_REHEARSALS = 32  # about as many as an attack that knows the defence holds in a round


@dataclass(frozen=True)
class Parties:
    """What the server's process and a worker's both derive from the settings."""

    adversary: "Adversary"
    defence: "Defence"
    root: Root | None
    host: Host
    resources: Resources
    participants: list[int]
    unseen: list[int]
    length: RunLength
    repair: RepairStage


def assemble(config: Config, by_hand: bool = False) -> Simulation:
    """A server that is driven `by_hand` may ask for other work than the settings do."""
    config = pinned(config)
    settings: Settings = call(Settings, config, "")
    dependencies = Dependencies(config)
    with dependencies.watching(), discounting_own_changes(config):
        workload = load_workload(settings)
        parties = assemble_parties(settings, workload)
        with workload.keys.global_generators(workload.device, "server"):
            simulation = _simulation(config, settings, workload, parties, by_hand)
    simulation.dependencies = dependencies
    simulation.assemble_again = lambda **changes: assemble(config | changes, by_hand)
    return simulation


def _simulation(
    config: Config, settings: Settings, workload: Workload, parties: Parties, by_hand: bool
) -> Simulation:
    adversary, host, defence = parties.adversary, parties.host, parties.defence
    server = _server(config, settings, workload, parties)
    prepare_server(server, settings, workload)
    refuse_server_conflicts(settings, server, adversary)
    memory = check_memory(settings, server, host.population.is_resident, workload)
    check_batches(workload, server.schedule.rows)
    if not by_hand:
        refuse_impossible_deadline(settings, server, host)
    if adversary.rehearses:
        Double(defence).copy()  # One that can't be copied is refused before any training.
    config = config | _derived(
        config, parties, workload.data.num_clients - len(workload.data.fakes)
    )
    simulation = Simulation(
        config, settings, workload, server, adversary, host.population, parties.unseen
    )
    simulation.host, simulation.estimated_bytes = host, memory
    simulation.shards = ReplacedShards(workload.data)
    own_measures = _own_measures(settings.measure)
    attacks = [group.attack for group in adversary.groups]
    algorithms = server.plan.algorithm, host.population.algorithm
    methods = defence, attacks, server.selector, server.policy, algorithms, parties.repair.repair
    simulation.methods = (*methods, workload.objective, workload.model, own_measures)
    simulation.measures = _standard_measures(simulation, by_hand) | own_measures
    for measure in simulation.measures.values():
        measure.run = simulation
        measure.prepare()
    simulation.attributes = _attributes(config, (methods, own_measures), [server, host])
    return simulation


def _server(config: Config, settings: Settings, workload: Workload, parties: Parties) -> "Server":
    adversary, defence, num_clients = parties.adversary, parties.defence, workload.data.num_clients
    model = workload.layout.read(workload.model)
    plan = _plan(settings, workload, parties, model)
    plan = replace(plan, compiles=_compiles(plan, workload, adversary))
    selector = build(settings.selection, "selection")
    weighting = defence.needs.weighting or "auto"
    by_size = weighting == "size" or (weighting == "auto" and not selector.drawn_by_size)
    collection = build(settings.collection, "collection", by_size=by_size)
    if collection.hides_updates:
        refuse_exposure(settings, defence)
    offered = {"config": config, "workload": workload, "adversary": adversary}
    transport = build(
        settings.transport, "transport", host=parties.host, num_clients=num_clients, **offered
    )
    pool = Pool(num_clients, transport, workload.objective.headline)
    if settings.baseline == "local":
        pool = Isolated(num_clients, transport, workload.objective.headline, model)
    server: Server = build(
        settings.wiring.server,
        "wiring.server",
        plan=plan,
        model=model,
        pool=pool,
        defence=defence,
        selector=selector,
        policy=build(settings.instructions, "instructions"),
        schedule=build(settings.schedule, "schedule", plan=plan),
        collection=collection,
        root=parties.root,
    )
    return server


def _standard_measures(simulation: Simulation, by_hand: bool) -> dict[str, Measure]:
    settings, adversary = simulation.settings, simulation.adversary
    needs, unpoisoned = simulation.server.defence.needs, None
    if needs_unpoisoned(settings.success, adversary):
        apart = set_apart(*users_code(simulation.config))
        with apart.acting():
            twin = assemble(without_attack(simulation.config, settings), by_hand)
        unpoisoned = Unpoisoned(twin.server, twin.attributes, apart)
        simulation.estimated_bytes += twin.estimated_bytes
    is_private = needs.budget or isinstance(simulation.population.algorithm, PrivateAlgorithm)
    success = AttackSuccess(unpoisoned) if adversary.targeted else None
    measures = [
        PrivacyAccount() if is_private else None,
        Detection(),
        Costs(),
        Norms() if settings.log.norms else None,
        TestScores(),
        success,
        BeforeRepair(success) if simulation.server.plan.repair.repair else None,
        ClientEvaluation(),
        Certificate(needs.smoothing) if needs.smoothing else None,
    ]
    return {type(measure).__name__: measure for measure in measures if measure}


def _own_measures(node: Node) -> dict[str, Measure]:
    if "_target_" in node:
        raise InputError("a measure's YAML file must start with the line `# @package measure.NAME`")
    measures = {
        f"measure.{n}": build(own, f"measure.{n}") for n, own in parameters_of(node).items()
    }
    for key, measure in measures.items():
        if not isinstance(measure, Measure):
            raise InputError(f"{key}: {type(measure).__name__} must subclass byzlab.Measure")
    return measures


def _attributes(config: Config, methods: object, wired: list[object]) -> Attributes:
    reach = Reach(methods, users_code(config))
    parts = [*(part for part in reach.objects.values() if isinstance(part, Stateful)), *wired]
    own = [part for part in parts if not is_machinery(type(part).__module__)]
    return Attributes(own, reach.writable_places())


def assemble_parties(settings: Settings, workload: Workload, shares_root: bool = True) -> Parties:
    """`shares_root` is false for a worker with its own data, of which the server takes none."""
    with workload.keys.global_generators(workload.device, "parties"):
        return _parties(settings, workload, shares_root)


def _parties(settings: Settings, workload: Workload, shares_root: bool) -> Parties:
    declared = add_fake_clients(settings, workload.data)
    num_clients = workload.data.num_clients
    if settings.f is not None and settings.f > num_clients:
        raise InputError(f"f = {settings.f} exceeds the {num_clients} clients")
    withhold_validation(workload.data, settings.evaluation.validation)
    keys, length = workload.keys.branch("adversary"), RunLength(settings.rounds)
    repair = repair_stage(settings.repair, workload)
    adversary = resolve(ADVERSARY)(
        settings.attack, settings.scenario, declared, workload, keys, length, repair.rehearse
    )
    f = adversary.num_byzantine if settings.f is None else settings.f
    defence = resolve(DEFENCE)(settings.aggregator, settings.pre, f)
    refuse_conflicts(settings, workload.objective, defence, adversary)
    if defence.needs.reveal_attackers is not None:  # the oracle baseline, and nothing else
        defence.needs.reveal_attackers(adversary.attackers_in)
    root = _root(settings, workload, defence.needs.root_size if shares_root else 0)
    if root is not None and not defence.needs.trains_root:
        root = Root(root.data, None)
    if shares_root:
        repair.take_root(root.data if root else None)

    unseen = choose_unseen(num_clients, settings.evaluation.unseen, adversary.roles, workload.keys)
    participants, training = sorted(set(range(num_clients)).difference(unseen)), workload
    if settings.baseline == "global":
        participants, training = participants[:1], pool_data(workload, participants)

    population = _population(settings, training, settings.client, adversary)
    population.use_algorithm(algorithm := _algorithm(settings, defence))
    prepare_clients(algorithm, settings, population, has_own_data=not shares_root)
    rng = workload.keys.rng("resources")
    resources = build(settings.resources, "resources", num_clients=num_clients, rng=rng)
    host = build(settings.wiring.host, "wiring.host", population=population, resources=resources)
    return Parties(adversary, defence, root, host, resources, participants, unseen, length, repair)


def _algorithm(settings: Settings, defence: "Defence") -> Algorithm:
    algorithm = build_algorithm(settings.algorithm)
    algorithm.averaged = defence.needs.averages_buffers
    return algorithm


def _plan(settings: Settings, workload: Workload, parties: Parties, model: ModelState) -> Plan:
    participants, defence = parties.participants, parties.defence
    if (settings.per_round or 0) > len(participants):
        raise InputError(
            f"per_round = {settings.per_round} exceeds the {len(participants)} clients"
        )
    down, up = payload_sizes(_algorithm(settings, defence), model.weights)
    return Plan(
        settings.server,
        parties.length,
        participants,
        settings.per_round or len(participants),
        workload.default_instruction,
        workload.layout,
        workload.keys,
        settings.local.drop_last,
        model.nbytes if settings.baseline == "none" else 0,
        workload.traits.forward_flops,
        workload.traits.training_flops,
        keep_history=settings.log.norms,
        function=workload.function(),
        algorithm=_algorithm(settings, defence),
        payload_bytes=(down * model.weights.itemsize, up * model.weights.itemsize),
        num_strata=workload.data.dataset.num_strata,
        repair=parties.repair,
    )


def _compiles(plan: Plan, workload: Workload, adversary: "Adversary") -> bool:
    matrices = plan.length.rounds * (_REHEARSALS if adversary.rehearses else 1)
    elements = matrices * plan.per_round * plan.layout.size
    return workload.program is not None or matrices_repay_compiling(elements)


def _derived(config: Config, parties: Parties, num_clients: int) -> Config:
    """Derived values are written out, so that a stored config says what really ran."""
    derived: Config = {
        "num_clients": num_clients,
        "num_byzantine": parties.adversary.num_byzantine,
        "f": parties.defence.f,
    }
    if (resources := parties.resources).from_file:  # An edited file gives a new run.
        values = resources.seconds_per_sample.tobytes() + resources.bandwidth.tobytes()
        derived["resources"] = config["resources"] | {"sha256": sha256(values).hexdigest()[:12]}
    return derived


def _root(settings: Settings, workload: Workload, size: int) -> Root | None:
    """One honest client that belongs to the server, with samples taken from the others."""
    if size == 0:
        return None
    keys = workload.keys.branch("root")
    data = FederatedData(workload.data.dataset, [workload.data.withdraw(size)], keys)
    own = _population(
        settings, replace(workload, data=data, keys=keys), {"_target_": "byzlab.clients.Client"}
    )

    def train(round_number: int, start: ModelState, instruction: Instruction) -> Tensor:
        return own.train(round_number, start, {0: instruction}).deltas[0]

    return Root(data.dataset.train.take(data.shards[0]), train, own)


def _population(
    settings: Settings, workload: Workload, client: Node, adversary: "Adversary | None" = None
) -> "Population":
    population: Population = resolve(POPULATION)(workload, client, settings.engine, adversary)
    return population
