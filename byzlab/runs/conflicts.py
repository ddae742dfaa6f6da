"""Settings that are each legal, but that together would be ignored or mislead."""

import logging
from typing import TYPE_CHECKING

from byzlab.algorithms import Algorithm
from byzlab.config.settings import Settings
from byzlab.core.history import History
from byzlab.errors import Illegal, InputError
from byzlab.objectives import Objective
from byzlab.protocol.transport import InProcess
from byzlab.selection.sampling import Uniform
from byzlab.topology.settings import is_gossip, refuse_unused

if TYPE_CHECKING:
    from aggregators import Defence
    from attacks.support.adversary import Adversary
    from server import Server

logger = logging.getLogger(__name__)


def refuse_conflicts(
    settings: Settings, objective: Objective, defence: "Defence", adversary: "Adversary"
) -> None:
    if (metric := settings.evaluation.metric) not in (None, objective.headline):
        if metric != "loss":
            raise InputError(f"evaluation.metric is {objective.headline} or loss, not {metric!r}")
        if not settings.evaluation.validation:
            raise InputError(
                "evaluation.metric is measured on validation data: set evaluation.validation"
            )
    is_undeclared = objective.declarations()[objective.headline].higher_is_better is None
    if is_undeclared and settings.evaluation.validation and metric != "loss":
        raise InputError(
            f"validation needs to know which way {objective.headline} is better: "
            f"set {type(objective).__name__}.higher_is_better"
        )
    keeps_history = settings.log.norms or defence.needs.histories
    if settings.server.window != History().window and not keeps_history:
        raise InputError(
            "server.window has no effect: the defence reads no history, and log.norms is off"
        )
    if settings.early_stop.patience is not None and not settings.evaluation.validation:
        raise InputError("early stopping never looks at test data: set evaluation.validation=0.1")
    if settings.rounds <= (warmup := defence.needs.blind_rounds):
        message = "%s judges nobody in its first %d rounds, and this run has %d"
        logger.warning(message, type(defence.rule).__name__, warmup, settings.rounds)
    if defence.needs.places_model and (settings.server.optimizer or settings.server.lr != 1):
        rule = type(defence.rule).__name__
        raise InputError(f"{rule} says where the model goes: set server=fedavg and server.lr=1")
    if (trusted := defence.needs.trusted_client) is not None and not is_gossip(settings.topology):
        trusts = f"{type(defence.rule).__name__} trusts client {trusted}"
        if trusted >= (count := settings.num_clients or trusted + 1):
            raise InputError(f"{trusts}, but there are {count}, numbered from 0")
        if trusted in adversary.byzantine:
            logger.warning("%s, which is an attacker: set aggregator.trusted", trusts)
    for group in adversary.groups:
        if (start := group.timing.start) > settings.rounds:
            message = "%s never acts: it starts in round %d of %d"
            logger.warning(message, group.name, start, settings.rounds)


def refuse_exposure(settings: Settings, defence: "Defence") -> None:
    """Refuse whatever needs the individual updates that secret sharing hides."""
    hidden = "collection=secret_shared hides each client's update"
    rule = f"aggregator={settings.aggregator.get('name')}"
    if defence.needs.follows_clients or defence.needs.histories:
        raise InputError(f"{hidden}, but {rule} follows individual clients from round to round")
    if settings.log.norms:
        raise InputError(f"{hidden}, so log.norms has nothing to measure")
    if settings.collection["groups"] == 1 and not is_plain_mean(defence):
        raise InputError(
            f"{hidden}, and one group leaves {rule} a single row: "
            "raise collection.groups, so that it runs on group means"
        )


def refuse_server_conflicts(settings: Settings, server: "Server", adversary: "Adversary") -> None:
    _refuse_graph_settings(settings, server.defence, adversary)
    if server.plan.payload_shapes and server.selector.repeats_clients:
        raise InputError("the local algorithm counts each client once: set selection.replace=false")
    if settings.baseline != "none":
        _check_baseline(settings, server, adversary)


def _refuse_graph_settings(settings: Settings, defence: "Defence", adversary: "Adversary") -> None:
    refuse_unused(settings.topology)
    remedy = "set a topology, such as topology=regular"
    if defence.needs.needs_graph:
        rule = settings.aggregator.get("name")
        raise Illegal(f"aggregator={rule} is centred on a node's own model: {remedy}")
    for group in adversary.groups:
        if group.attack.needs_graph:
            raise Illegal(f"{group.name} crafts for the nodes of a graph: {remedy}")
        for key in (key for key, value in vars(group.aim).items() if value is not None):
            raise InputError(f"an attack's {key} has no effect with a server: {remedy}")


def is_plain_mean(defence: "Defence") -> bool:
    return defence.needs.is_mean and not defence.needs.has_outer_stage


def _check_baseline(settings: Settings, server: "Server", adversary: "Adversary") -> None:
    is_local = settings.baseline == "local"
    unusable = {
        "an aggregator or pre-aggregator": not is_plain_mean(server.defence),
        "a local algorithm": type(server.plan.algorithm) is not Algorithm,
        "an attack": bool(adversary.groups),
        "a server optimiser or rate": bool(settings.server.optimizer or settings.server.lr != 1),
        "an asynchronous schedule": not server.schedule.waits_for_cohort,
        "secret sharing": server.collection.hides_updates,
        "a network transport": not isinstance(server.pool.transport, InProcess),
        "a selection rule": type(server.selector) is not Uniform,
        "unseen clients": is_local and settings.evaluation.unseen > 0,
        "fine-tuning": is_local and settings.finetune.is_on,
        "a repair": is_local and server.plan.repair.repair is not None,
        "per_round": not is_local and settings.per_round is not None,
        "early_stop.scope=client": not is_local and settings.early_stop.scope == "client",
    }
    if found := [name for name, is_set in unusable.items() if is_set]:
        raise InputError(
            f"baseline={settings.baseline} federates nothing, so {found[0]} has no use"
        )
