"""From a config to a simulation. Every bad setting fails here, before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, cast

from torch import Tensor

from byzlab.algorithms.base import PrivateAlgorithm, payload_sizes
from byzlab.config.aliases import ADVERSARY, CLIENT, DEFENCE
from byzlab.config.components import Node, build, call, parameters_of, resolve
from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.attributes import Attributes, own_parts
from byzlab.core.compiling import matrices_repay_compiling
from byzlab.core.doubles import Double, set_apart
from byzlab.core.layout import ModelState
from byzlab.core.reach import Reach
from byzlab.core.run_length import RunLength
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
from byzlab.measures.personal import PersonalSuccess
from byzlab.measures.privacy_account import PrivacyAccount
from byzlab.measures.progress import Costs, Norms, TestScores
from byzlab.measures.robustness import Robustness
from byzlab.measures.training import TrainingObjective
from byzlab.measures.vote_certificate import VoteCertificate
from byzlab.network.host import Host
from byzlab.population import Population
from byzlab.protocol.plan import Plan, Root
from byzlab.protocol.pool import Pool
from byzlab.protocol.resources import Resources
from byzlab.repairs.stage import RepairStage, repair_stage
from byzlab.runs.baselines import Isolated, pool_data
from byzlab.runs.conflicts import refuse_conflicts, refuse_exposure, refuse_server_conflicts
from byzlab.runs.deadlines import refuse_impossible_deadline
from byzlab.runs.fake_clients import add_fake_clients
from byzlab.runs.gossip_support import refuse_methods, refuse_settings
from byzlab.runs.grouped_server import GroupedServer, methods_of
from byzlab.runs.groups import ClientGroup, divide_clients
from byzlab.runs.learning import algorithm_for, channel_for, refuse_combinations
from byzlab.runs.memory import check_batches, check_memory
from byzlab.runs.privacy import prepare_clients, prepare_server
from byzlab.runs.simulation import Simulation
from byzlab.runs.workloads import load_workload
from byzlab.store.dependencies import Dependencies
from byzlab.store.pinning import pinned
from byzlab.store.sources import discounting_own_changes, users_code
from byzlab.topology.settings import is_gossip, split_topology

if TYPE_CHECKING:
    from aggregators import Defence
    from attacks.support.adversary import Adversary
    from server import Server

_REHEARSALS = 32  # about as many as an attack that knows the defence holds in a round
_NOT_RUN_BY_GROUPS = "attack", "scenario", "measure", "dataset", "partition"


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
    groups: list[tuple[ClientGroup, Root | None]] = field(default_factory=list)  # that train apart


def assemble(config: Config, by_hand: bool = False) -> Simulation:
    """A server that is driven `by_hand` may ask for other work than the settings do."""
    config = pinned(config)
    settings: Settings = call(Settings, config, "")
    if has_graph := is_gossip(settings.topology):
        refuse_settings(config)
    dependencies, complete = Dependencies(config), _on_a_graph if has_graph else _simulation
    with dependencies.watching(), discounting_own_changes(config):
        workload = load_workload(settings)
        parties = assemble_parties(settings, workload, shares_root=not has_graph)
        with workload.keys.global_generators(workload.device, "server"):
            simulation = complete(config, settings, workload, parties, by_hand)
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
    refuse_combinations(settings, workload, server, adversary)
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
    attacks = [group.attack for group in adversary.groups]
    algorithms = server.plan.algorithm, host.population.algorithm, host.population.channel
    groups = server.groups if isinstance(server, GroupedServer) else []
    methods = defence, attacks, server.selector, server.policy, algorithms, *methods_of(groups)

    standard = _standard_measures(simulation, by_hand)
    return _measured(simulation, (*methods, parties.repair.repair), standard, *groups)


def _on_a_graph(
    config: Config, settings: Settings, workload: Workload, parties: Parties, by_hand: bool
) -> Simulation:
    from byzlab.runs import gossip  # A run with a server needn't load NetworkX.

    adversary, population = parties.adversary, parties.host.population
    refuse_methods(settings, parties.defence, adversary, population.algorithm)
    model = workload.layout.read(workload.model)
    plan = _plan(settings, workload, parties, model)
    plan = replace(plan, compiles=_compiles(plan, workload, adversary.rehearses))
    nodes, memory = gossip.assemble_nodes(settings, plan, model, parties)
    config = config | _derived(config, parties, workload.data.num_clients) | {"f": settings.f}
    # What a simulation asks of its server, a `Gossip` has too.
    simulation = Simulation(
        config, settings, workload, cast("Server", nodes), adversary, population, []
    )
    simulation.host, simulation.estimated_bytes = parties.host, memory
    standard = gossip.standard_measures(simulation, nodes, _unpoisoned(simulation, by_hand))
    attacks = [group.attack for group in adversary.groups]
    methods = parties.defence, attacks, nodes.policy, population.algorithm
    return _measured(simulation, methods, standard)


def _measured(
    simulation: Simulation,
    methods: tuple[object, ...],
    standard: dict[str, Measure],
    *wired: object,
) -> Simulation:
    workload, own_measures = simulation.workload, _own_measures(simulation.settings.measure)
    simulation.shards = ReplacedShards(workload.data)
    simulation.methods = (*methods, workload.objective, workload.model, own_measures)
    simulation.measures = standard | own_measures
    for measure in simulation.measures.values():
        measure.run = simulation
        measure.prepare()
    reach = Reach((methods, own_measures), users_code(simulation.config))
    parts = own_parts(reach, simulation.server, simulation.host, *wired)
    simulation.attributes = Attributes(parts, reach.writable_places())
    return simulation


def _server(config: Config, settings: Settings, workload: Workload, parties: Parties) -> "Server":
    adversary, defence, num_clients = parties.adversary, parties.defence, workload.data.num_clients
    model = workload.layout.read(workload.model)
    plan = _plan(settings, workload, parties, model)
    # The kernels round differently, and an attack must not change a group that it isn't in.
    plan = replace(
        plan, compiles=_compiles(plan, workload, adversary.rehearses and not parties.groups)
    )
    parts = _server_parts(settings, plan, defence, parties.root)
    offered = {"config": config, "workload": workload, "adversary": adversary}
    transport = build(
        settings.transport, "transport", host=parties.host, num_clients=num_clients, **offered
    )
    pool = Pool(num_clients, transport, workload.objective.headline)
    if settings.baseline == "local":
        pool = Isolated(num_clients, transport, workload.objective.headline, model)
    wired: Callable[..., Server] = partial(
        build, settings.wiring.server, "wiring.server", model=model, pool=pool
    )
    if not parties.groups:
        return wired(**parts)
    servers = []
    for group, root in parties.groups:
        own = replace(plan, participants=group.clients, per_round=group.per_round, keys=group.keys)
        algorithm = algorithm_for(settings, workload, group.defence)
        own = replace(own, algorithm=algorithm, keep_history=False, votes=True)
        servers.append(wired(**_server_parts(settings, own, group.defence, root)))
    code = users_code({k: v for k, v in config.items() if k not in _NOT_RUN_BY_GROUPS})
    memories = adversary.memories(len(servers))
    return GroupedServer(servers, memories, code, model=model, pool=pool, **parts)


def _server_parts(
    settings: Settings, plan: Plan, defence: "Defence", root: Root | None
) -> dict[str, Any]:
    selector = build(settings.selection, "selection")
    weighting = defence.needs.weighting or "auto"
    by_size = weighting == "size" or (weighting == "auto" and not selector.drawn_by_size)
    collection = build(settings.collection, "collection", by_size=by_size)
    if collection.hides_updates:
        refuse_exposure(settings, defence.of_one_group())
    return {
        "plan": plan,
        "defence": defence,
        "selector": selector,
        "policy": build(settings.instructions, "instructions"),
        "schedule": build(settings.schedule, "schedule", plan=plan),
        "collection": collection,
        "root": root,
    }


def _unpoisoned(simulation: Simulation, by_hand: bool) -> Unpoisoned | None:
    if not needs_unpoisoned(simulation.settings.success, simulation.adversary):
        return None
    apart = set_apart(*users_code(simulation.config))
    with apart.acting():
        twin = assemble(without_attack(simulation.config, simulation.settings), by_hand)
    simulation.estimated_bytes += twin.estimated_bytes
    return Unpoisoned(twin.server, twin.population, twin.attributes, apart)


def _standard_measures(simulation: Simulation, by_hand: bool) -> dict[str, Measure]:
    settings, adversary = simulation.settings, simulation.adversary
    needs, unpoisoned = simulation.server.defence.needs, _unpoisoned(simulation, by_hand)
    is_private = needs.budget or isinstance(simulation.population.algorithm, PrivateAlgorithm)
    kind = PersonalSuccess if simulation.population.is_personalised else AttackSuccess
    success = kind(unpoisoned) if adversary.targeted else None
    # An audit would otherwise play these slow runs twice. A private run's log must not have it.
    has_robustness = adversary.rehearses and not is_private and Robustness.suits(simulation.server)
    measures = [
        PrivacyAccount() if is_private else None,
        Detection(),
        Costs(),
        Norms() if settings.log.norms else None,
        Robustness() if has_robustness else None,
        TestScores(),
        TrainingObjective() if settings.log.train else None,
        success,
        BeforeRepair(success) if simulation.server.plan.repair.repair else None,
        ClientEvaluation(),
        Certificate(needs.smoothing) if needs.smoothing else None,
        VoteCertificate() if needs.grouping else None,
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


def assemble_parties(settings: Settings, workload: Workload, shares_root: bool = True) -> Parties:
    """`shares_root` is false for a worker with its own data, and for the nodes of a graph."""
    with workload.keys.global_generators(workload.device, "parties"):
        return _parties(settings, workload, shares_root)


def _parties(settings: Settings, workload: Workload, shares_root: bool) -> Parties:
    declared = add_fake_clients(settings, workload.data)
    num_clients = workload.data.num_clients
    if settings.f is not None and settings.f > num_clients:
        raise InputError(f"f = {settings.f} exceeds the {num_clients} clients")
    withhold_validation(workload.data, settings.evaluation.validation)
    keys, length = workload.keys.branch("adversary"), RunLength(settings.rounds)
    repair, on_graph = repair_stage(settings.repair, workload), split_topology(settings.topology)[0]
    on_graph.check_ids(num_clients)
    known = length, on_graph.attackers, repair.rehearse
    adversary = resolve(ADVERSARY)(
        settings.attack, settings.scenario, declared, workload, keys, *known
    )
    f = adversary.num_byzantine if settings.f is None else settings.f
    defence = resolve(DEFENCE)(settings.aggregator, settings.pre, f)
    refuse_conflicts(settings, workload.objective, defence, adversary)
    groups = divide_clients(settings, workload, defence)
    for needs in (defence.needs, *(group.defence.needs for group in groups)):
        if needs.reveal_attackers is not None:  # the oracle baseline, and nothing else
            needs.reveal_attackers(adversary.attackers_in)
    root = _root(settings, workload, defence) if shares_root and not groups else None
    rooted = [
        (g, _root(settings, replace(workload, keys=g.keys), g.defence, g.clients)) for g in groups
    ]
    if shares_root:
        repair.take_root(root.data if root else None)

    unseen = choose_unseen(num_clients, settings.evaluation.unseen, adversary.roles, workload.keys)
    participants, training = sorted(set(range(num_clients)).difference(unseen)), workload
    if settings.baseline == "global":
        participants, training = participants[:1], pool_data(workload, participants)

    population = _population(settings, training, settings.client, adversary)
    algorithm = algorithm_for(settings, workload, defence)
    population.use_algorithm(algorithm, channel_for(settings, algorithm))
    prepare_clients(algorithm, settings, population, has_own_data=not shares_root)
    rng = workload.keys.rng("resources")
    resources = build(settings.resources, "resources", num_clients=num_clients, rng=rng)
    host = build(settings.wiring.host, "wiring.host", population=population, resources=resources)
    clients = host, resources, participants, unseen
    return Parties(adversary, defence, root, *clients, length, repair, rooted)


def _plan(settings: Settings, workload: Workload, parties: Parties, model: ModelState) -> Plan:
    participants, defence = parties.participants, parties.defence
    if (settings.per_round or 0) > len(participants):
        raise InputError(
            f"per_round = {settings.per_round} exceeds the {len(participants)} clients"
        )
    down, up = payload_sizes(algorithm_for(settings, workload, defence), model.weights)
    channel, weights = parties.host.population.channel, model.weights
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
        keeps_updates=settings.log.norms or parties.adversary.rehearses,
        function=workload.function(),
        algorithm=algorithm_for(settings, workload, defence),
        payload_bytes=(down * weights.itemsize, up * weights.itemsize),
        num_strata=workload.data.dataset.num_strata,
        repair=parties.repair,
        bytes_saved=weights.nbytes - channel.message_bytes(weights) if channel else 0,
    )


def _compiles(plan: Plan, workload: Workload, is_rehearsed: bool) -> bool:
    matrices = plan.length.rounds * (_REHEARSALS if is_rehearsed else 1)
    elements = matrices * plan.per_round * plan.layout.size
    return workload.whole().program is not None or matrices_repay_compiling(elements)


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


def _root(
    settings: Settings, workload: Workload, defence: "Defence", among: list[int] | None = None
) -> Root | None:
    """One honest client that belongs to the server, with samples taken from the others."""
    if (size := defence.needs.root_size) == 0:
        return None
    keys = workload.keys.branch("root")
    data = FederatedData(workload.data.dataset, [workload.data.withdraw(size, among)], keys)
    own = _population(settings, replace(workload, data=data, keys=keys), {"_target_": CLIENT})

    def train(round_number: int, start: ModelState, instruction: Instruction) -> Tensor:
        return own.train(round_number, start, {0: instruction}).deltas[0]

    samples = data.dataset.train.take(data.shards[0])
    return Root(samples, train, own) if defence.needs.trains_root else Root(samples, None)


def _population(
    settings: Settings, workload: Workload, client: Node, adversary: "Adversary | None" = None
) -> Population:
    return Population(workload, client, settings.engine, adversary)
