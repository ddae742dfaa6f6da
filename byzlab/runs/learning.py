"""The local algorithm and the compression, fitted to a run, and what they can't be joined with."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from byzlab.algorithms.base import Algorithm, GradientEstimator, Personalised, build_algorithm
from byzlab.compression.channel import Channel, build_channel
from byzlab.config.components import as_typed, call
from byzlab.config.settings import Settings
from byzlab.engines.private_layers import without_private
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.instructions.base import Policy
from byzlab.protocol.transport import InProcess

if TYPE_CHECKING:
    from aggregators import Defence
    from attacks.support.adversary import Adversary
    from server import Server


def shared_part(settings: Settings, workload: Workload) -> Workload:
    """Without the layers that the local algorithm keeps private."""
    if not isinstance(algorithm := build_algorithm(settings.algorithm), Personalised):
        return workload
    names = call(
        partial(algorithm.private_names, workload), {}, as_typed(vars(settings), "algorithm")
    )
    return without_private(workload, names)


def algorithm_for(settings: Settings, workload: Workload, defence: "Defence") -> Algorithm:
    """A new instance, for the server or for the clients."""
    algorithm = build_algorithm(settings.algorithm)
    if defence.needs.algorithm is not None:
        if type(algorithm) is not Algorithm:
            rule = as_typed(vars(settings), "aggregator")
            raise InputError(f"{rule} has its own local algorithm: set algorithm=plain")
        algorithm = defence.needs.algorithm()
    algorithm.averaged = defence.needs.averages_buffers
    if (channel := channel_for(settings, algorithm)) is not None:
        weights = workload.layout.read(workload.model).weights
        algorithm.compression_variance = channel.variance(weights)
    call(partial(algorithm.set_up_for, workload), {}, as_typed(vars(settings), "algorithm"))
    return algorithm


def channel_for(settings: Settings, algorithm: Algorithm) -> Channel | None:
    return build_channel(settings.compression, algorithm.sends_changes, algorithm.needs_contraction)


def refuse_combinations(
    settings: Settings, workload: Workload, server: "Server", adversary: "Adversary"
) -> None:
    algorithm, faults = server.plan.algorithm, dict[str, Iterator[str]]()
    if "_target_" in settings.compression:
        faults["compression"] = _of_compression(settings, server)
    if server.defence.needs.sees_everyone:
        faults["aggregator"] = _of_estimates(server)
    if isinstance(algorithm, Personalised):
        faults["algorithm"] = _of_personal_models(workload, server, adversary)
    elif isinstance(algorithm, GradientEstimator) or algorithm.sends_changes:
        faults["algorithm"] = _of_estimators(server)
    for group, reasons in faults.items():
        for reason in reasons:
            raise InputError(f"{as_typed(vars(settings), group)} {reason}")


def _of_compression(settings: Settings, server: "Server") -> Iterator[str]:
    if server.collection.hides_updates:
        yield "would save nothing, since secret shares are dense: set collection=plain"
    if settings.baseline != "none":
        yield f"has no use under baseline={settings.baseline}, which sends nothing"


def _of_estimates(server: "Server") -> Iterator[str]:
    keeps = "has the server keep a row for each client"
    if server.collection.hides_updates:
        yield f"{keeps}, which secret sharing hides: set collection=plain"
    if server.plan.payload_shapes:
        yield f"{keeps}, and absent clients have no reply for the local algorithm"
    if server.defence.needs.budget is not None:
        yield f"{keeps}, and the rule's epsilon holds only if absent clients have no effect"
    if not server.schedule.waits_for_cohort:
        yield f"{keeps}, in step with the rounds: set schedule=synchronous"


def _of_estimators(server: "Server") -> Iterator[str]:
    if not server.schedule.waits_for_cohort:
        yield "compares gradients from round to round: set schedule=synchronous"
    if type(server.policy) is not Policy:
        yield "adds up steps that must have one rate: set instructions=constant"
    if server.plan.algorithm.keeps_estimates:
        yield from _of_estimates(server)


def _of_personal_models(
    workload: Workload, server: "Server", adversary: "Adversary"
) -> Iterator[str]:
    needs = server.defence.needs
    if server.model.is_ensemble:
        yield "gives each client its own model, which a vote of the groups' can't certify"
    if server.plan.repair.repair is not None:
        yield "keeps models on the clients, where the server's repair can't reach them"
    if workload.with_private is not None and (needs.runs_model or needs.smoothing):
        yield "leaves the server without a whole model, and the rule runs one"
    if adversary.targeted and not isinstance(server.pool.transport, InProcess):
        yield "needs transport=in_process to measure an attack's success on the clients' models"
