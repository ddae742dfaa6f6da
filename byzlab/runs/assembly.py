"""From a config to a simulation. Every bad setting fails here, before anything is written."""

from dataclasses import replace

from byzlab.config.components import build, call
from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.pool import ClientPool
from byzlab.data.federated import FederatedData
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.runs.simulation import Simulation
from byzlab.runs.workloads import load_workload
from byzlab.serving.plan import Plan


def assemble(config: Config) -> Simulation:
    settings: Settings = call(Settings, config, "")
    wiring, workload = settings.wiring, load_workload(settings)
    num_clients = workload.data.num_clients
    for key, value in (("per_round", settings.per_round), ("f", settings.f)):
        if value is not None and value > num_clients:
            raise InputError(f"{key} = {value} exceeds the {num_clients} clients")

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
    if hasattr(defence.rule, "reveal_attackers"):  # the oracle baseline, and nothing else
        defence.rule.reveal_attackers(adversary.attackers_in)
    root = _root_pool(settings, workload, defence.rule.root_size)
    population = build(
        wiring.population,
        "wiring.population",
        workload=workload,
        client=settings.client,
        engine=settings.engine,
        adversary=adversary,
    )
    plan = Plan(
        settings.server,
        settings.rounds,
        settings.per_round or num_clients,
        workload.default_instruction,
        workload.layout,
        workload.keys,
        workload.traits.forward_flops,
        workload.traits.training_flops,
        keep_history=settings.log.norms,
    )
    server = build(
        wiring.server,
        "wiring.server",
        plan=plan,
        model=workload.layout.read(workload.model),
        pool=population,
        defence=defence,
        selector=build(settings.selection, "selection"),
        policy=build(settings.instructions, "instructions"),
        root=root,
    )
    adversary.watch_defence(server.rehearse)
    # Derived values are written out, so that a stored config says what really ran.
    derived = {"num_clients": num_clients, "num_byzantine": adversary.num_byzantine, "f": f}
    return Simulation(config | derived, settings, workload, server, population, adversary)


def _root_pool(settings: Settings, workload: Workload, size: int) -> ClientPool | None:
    """One honest client that belongs to the server, with samples taken from the others."""
    if size == 0:
        return None
    keys = workload.keys.branch("root")
    data = FederatedData(workload.data.dataset, [workload.data.withdraw(size)], keys)
    pool: ClientPool = build(
        settings.wiring.population,
        "wiring.population",
        workload=replace(workload, data=data, keys=keys),
        client={"_target_": "clients.Client"},
        engine=settings.engine,
    )
    return pool
