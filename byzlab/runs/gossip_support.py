"""What a gossip run supports. Anything else is refused, so that no new option is ignored."""

from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any

from byzlab.algorithms.base import Algorithm, PrivateAlgorithm
from byzlab.config.components import as_typed, class_of
from byzlab.config.composition import Config, compose_config
from byzlab.config.options import option_names, option_node
from byzlab.config.settings import Settings, decisive
from byzlab.core.edits import is_still
from byzlab.errors import Illegal, InputError
from byzlab.runs.conflicts import is_plain_mean

if TYPE_CHECKING:
    from aggregators import Defence
    from attacks.support.adversary import Adversary

# Each stands for all the keys under it. Every other key must keep its default.
_SETTINGS = {
    *("seed", "rounds", "continued_from", "num_clients", "num_byzantine", "f", "baseline"),
    *("eval_every", "eval_from", "engine", "device", "start_from", "success", "log.costs"),
    "precision",
    *("dataset", "partition", "model", "objective", "local", "client", "instructions", "algorithm"),
    *("topology", "aggregator", "pre", "server.window", "attack", "scenario", "measure"),
    *("evaluation.validation", "evaluation.metric"),
}
# The fields of a defence's `Needs` that a node can meet.
_NEEDS = {
    *("histories", "root_size", "trains_root", "follows_clients", "runs_model", "places_model"),
    *("averages_buffers", "blind_rounds", "weighting", "is_mean", "has_outer_stage"),
    *("reveal_attackers", "needs_graph", "mixes_first", "stacks"),
}
_UNMET = {
    "budget": "its epsilon holds only for a server that samples clients and adds the noise",
    "asks_clients": "it has a server ask clients to validate models",
    "smoothing": "its certificate is for a server's model (set aggregator.vote.copies=0)",
    "grouping": "it has a server train a model for each group of clients",
    "algorithm": "it has a server give its clients a local algorithm",
    "sees_everyone": "it stands in for the clients that a server didn't sample",
    "prepares_rows": "it is for the cohorts that a server samples",
    "trusted_client": "each node trusts itself, and no other",
}
_ALGORITHM_HOOKS = {"correct", "reply"}  # those that run on a client alone


def refuse_settings(config: Config) -> None:
    topology = as_typed(config, "topology")
    for setting in _unsupported(decisive(config), _defaults(), ""):
        raise InputError(f"{setting} is for a run with a server, and {topology} has none")
    if config["baseline"] == "global":
        raise InputError("baseline=global has one learner, and so no graph: set topology=none")
    kind = class_of(config["algorithm"], "algorithm", Algorithm)
    is_shipped = kind.__module__.startswith("byzlab.")
    if issubclass(kind, PrivateAlgorithm) or (is_shipped and kind is not Algorithm):
        algorithm = as_typed(config, "algorithm")
        raise InputError(f"{algorithm} is for a run with a server, and {topology} has none")


def refuse_methods(
    settings: Settings, defence: "Defence", adversary: "Adversary", algorithm: Algorithm
) -> None:
    rule, needs = as_typed(vars(settings), "aggregator"), defence.needs
    for name in (field.name for field in fields(needs) if field.name not in _NEEDS):
        is_met = name == "smoothing" and needs.smoothing and not needs.smoothing.vote.copies
        if vars(needs)[name] and not is_met:
            reason = _UNMET.get(name, f"it needs a server's `{name}`")
            raise Illegal(f"{rule} can't run at a node: {reason}")
    if (option := settings.aggregator.get("name")) in option_names("aggregator"):
        usual = option_node("aggregator", str(option)).get("root_size")
        if needs.trains_root and settings.aggregator.get("root_size") != usual:
            raise InputError("aggregator.root_size has no effect: a node's root update is its own")
    for hook in sorted(_overridden(algorithm) - _ALGORITHM_HOOKS):
        raise InputError(f"{as_typed(vars(settings), 'algorithm')} needs a server for its `{hook}`")
    if settings.baseline == "local" and (adversary.groups or not is_plain_mean(defence)):
        part = "an attack" if adversary.groups else "an aggregator or pre-aggregator"
        raise InputError(f"under baseline=local no node communicates, so {part} has no use")


def _unsupported(ours: Any, usual: Any, key: str) -> Iterator[str]:
    if key in _SETTINGS or ours == usual:
        return
    if not (isinstance(ours, dict) and isinstance(usual, dict)):
        yield f"{key}={str(ours).lower() if isinstance(ours, bool) else ours}"
    elif ours.get("name") != usual.get("name"):
        yield f"{key}={ours.get('name')}"
    else:
        for name, value in ours.items():
            yield from _unsupported(value, usual.get(name), f"{key}.{name}".lstrip("."))


@cache
def _defaults() -> Config:
    return compose_config([])


def _overridden(algorithm: Algorithm) -> set[str]:
    hooks = {name: value for name, value in vars(Algorithm).items() if callable(value)}
    return {name for name, hook in hooks.items() if not is_still(getattr(algorithm, name), hook)}
