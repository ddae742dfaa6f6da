"""The parts that a gossip run has in place of a server and its measures."""

from typing import TYPE_CHECKING

from byzlab.config.components import build
from byzlab.config.settings import Settings
from byzlab.core.layout import ModelState
from byzlab.gossip.round import Gossip
from byzlab.measures.attack_success import Unpoisoned
from byzlab.measures.base import Measure
from byzlab.measures.gossip.exposure import Exposure
from byzlab.measures.gossip.floor import NoCommunication
from byzlab.measures.gossip.scores import NodeScores, NodeSuccess
from byzlab.measures.progress import Costs
from byzlab.protocol.plan import Plan
from byzlab.protocol.pool import Pool
from byzlab.protocol.transport import InProcess
from byzlab.runs.memory import check_batches, check_copies, clients_copies
from byzlab.runs.simulation import Simulation
from byzlab.topology.network import Network

if TYPE_CHECKING:
    from byzlab.runs.assembly import Parties

_MATRICES = 4  # the nodes' models: as they start, their updates, as trained, and as mixed


def assemble_nodes(
    settings: Settings, plan: Plan, model: ModelState, parties: "Parties"
) -> tuple[Gossip, float]:
    """The round, and the bytes to set aside for it."""
    adversary, defence, population = parties.adversary, parties.defence, parties.host.population
    workload, size = population.workload, len(parties.participants)
    truth = adversary.byzantine, settings.f, adversary.num_byzantine
    network = Network(settings.topology, size, *truth, plan.keys)
    if communicates := settings.baseline == "none":
        network.refuse_disconnected()

    mixing, histories = network.mixing_in(1), defence.needs.histories
    pairs = len(mixing.senders)
    if network.fixed is None:  # Each node comes to have met many more than one round's peers.
        pairs = min(size * size, pairs * settings.rounds)
    per_pair = settings.server.window * ("short" in histories) + ("long" in histories)
    copies = {
        "the nodes' models: lower num_clients": _MATRICES * size,
        "each node's history of its neighbours: choose a sparser graph": per_pair * pairs,
        **clients_copies(settings, size, population.is_resident),
    }
    memory = check_copies(copies, int(mixing.degrees.max()) + 1, model.nbytes, workload)
    check_batches(workload, size)

    pool = Pool(size, InProcess(parties.host, size))  # It saves the clients' state.
    policy = build(settings.instructions, "instructions")
    parts = population, pool, defence, adversary, policy
    return Gossip(plan, model, network, *parts, communicates), memory


def standard_measures(
    simulation: Simulation, nodes: Gossip, unpoisoned: Unpoisoned | None
) -> dict[str, Measure]:
    has_floor = nodes.network.settings.floor and simulation.settings.baseline == "none"
    measures = [
        Exposure(nodes.network),
        Costs(),
        NodeScores(nodes),
        NodeSuccess(nodes, unpoisoned) if simulation.adversary.targeted else None,
        NoCommunication(nodes.network, lambda changes: simulation.assemble_again(**changes))
        if has_floor
        else None,
    ]
    return {type(measure).__name__: measure for measure in measures if measure}
