"""From a config to a simulation. Every bad setting fails here, before anything is written."""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from byzlab.assessment.assessor import Assessor
from byzlab.assessment.baselines import Isolated, pool_data
from byzlab.assessment.holdout import choose_unseen, withhold_validation
from byzlab.config.components import build, call
from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.pool import Trainer
from byzlab.data.federated import FederatedData
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.hosting.examiner import Examiner
from byzlab.hosting.resources import Resources
from byzlab.protocol.federation import Federation
from byzlab.protocol.host import Host
from byzlab.runs.conflicts import refuse_conflicts, refuse_exposure
from byzlab.runs.memory import check_memory
from byzlab.runs.simulation import Simulation
from byzlab.runs.workloads import load_workload
from byzlab.serving.plan import Plan
from byzlab.serving.secret_sharing import SecretShared


@dataclass(frozen=True)
class Parties:
    """What the server's process and a worker's both derive from the settings."""

    adversary: Any
    defence: Any
    root: Trainer | None
    host: Host
    resources: Resources
    participants: list[int]
    unseen: list[int]


def assemble(config: Config) -> Simulation:
    settings: Settings = call(Settings, config, "")
    workload = load_workload(settings)
    parties = assemble_parties(settings, workload)
    adversary, defence, num_clients = parties.adversary, parties.defence, workload.data.num_clients
    model = workload.layout.read(workload.model)
    plan = _plan(settings, workload, parties.participants, model.nbytes)
    selector = build(settings.selection, "selection")
    schedule = build(settings.schedule, "schedule", plan=plan)
    weighting = getattr(defence.rule, "weighting", "auto")
    by_size = weighting == "size" or (weighting == "auto" and not selector.drawn_by_size)
    collection = build(settings.collection, "collection", by_size=by_size)
    if isinstance(collection, SecretShared):
        refuse_exposure(settings, defence)
    transport = build(
        settings.transport,
        "transport",
        host=parties.host,
        config=config,
        workload=workload,
        adversary=adversary,
    )
    pool = Federation(num_clients, transport)
    if settings.baseline == "local":
        pool = Isolated(num_clients, transport, model)
    server = build(
        settings.wiring.server,
        "wiring.server",
        plan=plan,
        model=model,
        pool=pool,
        defence=defence,
        selector=selector,
        policy=build(settings.instructions, "instructions"),
        schedule=schedule,
        collection=collection,
        root=parties.root,
    )
    check_memory(settings, plan, schedule, server.history.keep, model.nbytes, workload.device)
    adversary.watch_defence(server.rehearse)
    assessor = Assessor(settings, server, parties.unseen)
    config = config | _derived(config, parties, num_clients)
    return Simulation(config, settings, workload, server, pool, parties.host, adversary, assessor)


def assemble_parties(settings: Settings, workload: Workload, shares_root: bool = True) -> Parties:
    """`shares_root` is false for a worker with its own data, of which the server takes none."""
    wiring, num_clients = settings.wiring, workload.data.num_clients
    if settings.f is not None and settings.f > num_clients:
        raise InputError(f"f = {settings.f} exceeds the {num_clients} clients")
    validation = withhold_validation(workload.data, settings.evaluation.validation)
    adversary = build(
        wiring.adversary,
        "wiring.adversary",
        attack=settings.attack,
        scenario=settings.scenario,
        num_byzantine=settings.num_byzantine,
        workload=workload,
        keys=workload.keys.branch("adversary"),
    )
    f = adversary.num_byzantine if settings.f is None else settings.f
    defence = build(
        wiring.defence, "wiring.defence", aggregator=settings.aggregator, pre=settings.pre, f=f
    )
    refuse_conflicts(settings, defence, adversary)
    if hasattr(defence.rule, "reveal_attackers"):  # the oracle baseline, and nothing else
        defence.rule.reveal_attackers(adversary.attackers_in)
    root = _root_pool(settings, workload, defence.rule.root_size if shares_root else 0)

    unseen = choose_unseen(num_clients, settings.evaluation.unseen, adversary.roles, workload.keys)
    participants, training = sorted(set(range(num_clients)).difference(unseen)), workload
    if settings.baseline == "global":
        participants, training = participants[:1], pool_data(workload, participants)

    def clients(workload: Workload, engine: str, **others: Any) -> Any:
        node, client = wiring.population, settings.client
        return build(
            node, "wiring.population", workload=workload, client=client, engine=engine, **others
        )

    population = clients(training, settings.engine, adversary=adversary)
    examiner = Examiner(
        workload, validation, settings.finetune, lambda own: clients(own, population.engine.name)
    )
    rng = workload.keys.rng("resources")
    resources = build(settings.resources, "resources", num_clients=num_clients, rng=rng)
    host = build(
        wiring.host,
        "wiring.host",
        population=population,
        data=training.data,
        resources=resources,
        examiner=examiner,
    )
    return Parties(adversary, defence, root, host, resources, participants, unseen)


def _plan(settings: Settings, workload: Workload, participants: list[int], nbytes: int) -> Plan:
    if (settings.per_round or 0) > len(participants):
        raise InputError(
            f"per_round = {settings.per_round} exceeds the {len(participants)} clients"
        )
    return Plan(
        settings.server,
        settings.rounds,
        participants,
        settings.per_round or len(participants),
        workload.default_instruction,
        settings.local.drop_last,
        nbytes if settings.baseline == "none" else 0,
        workload.layout,
        workload.keys,
        workload.traits.forward_flops,
        workload.traits.training_flops,
        keep_history=settings.log.norms,
    )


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


def _root_pool(settings: Settings, workload: Workload, size: int) -> Trainer | None:
    """One honest client that belongs to the server, with samples taken from the others."""
    if size == 0:
        return None
    keys = workload.keys.branch("root")
    data = FederatedData(workload.data.dataset, [workload.data.withdraw(size)], keys)
    pool: Trainer = build(
        settings.wiring.population,
        "wiring.population",
        workload=replace(workload, data=data, keys=keys),
        client={"_target_": "clients.Client"},
        engine=settings.engine,
    )
    return pool
