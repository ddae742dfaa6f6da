"""From the `attack` and `scenario` nodes to groups of clients, each with its attack and timing."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from byzlab.config.components import Node, call, parameters_of
from byzlab.config.ranges import NonNegative, PositiveCount
from byzlab.core.randomness import Keys
from byzlab.errors import InputError

from ..base import Attack
from .adopted import build_attack
from .aim import Aim
from .membership import Membership, assign
from .timing import Timing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lies:
    """How a client changes its reports, whatever else it does."""

    size_factor: NonNegative = 1.0
    loss_factor: NonNegative = 1.0
    # As a validator, it takes this from the losses of attackers' updates, and adds it to others'.
    validation_shift: NonNegative = 0.0


@dataclass(frozen=True)
class Group:
    name: str
    attack: Attack
    members: frozenset[int]
    timing: Timing
    lies: Lies
    aim: Aim


@dataclass(frozen=True)
class _Shared(Timing):
    """A scenario's own settings: the timing that its groups inherit, and the level."""

    level: PositiveCount | None = None


def read_groups(
    attack: Node,
    scenario: Node,
    num_byzantine: int,
    num_clients: int,
    keys: Keys,
    fakes: range = range(0),
    class_counts: Callable[[], np.ndarray] | None = None,
    placed: Sequence[int] | None = None,
) -> tuple[list[Group], int]:
    """The groups, and the number of Byzantine clients that the run declares.

    `placed` are the attackers' ids, in place of a draw.
    """
    if placed is not None:
        if parameters_of(scenario):
            raise InputError("a scenario would ignore topology.attackers: set scenario.GROUP.ids")
        if num_byzantine not in (0, len(placed)):
            raise InputError(
                f"num_byzantine = {num_byzantine}, but topology.attackers lists {len(placed)}"
            )
        num_byzantine = len(placed)
    if num_byzantine > num_clients:
        raise InputError(f"num_byzantine = {num_byzantine} exceeds the {num_clients} clients")
    if _is_none(scenario) and not parameters_of(scenario):
        groups = _single_group(attack, num_byzantine, num_clients, keys, fakes, placed)
        _check_fakes(groups, fakes)
        return groups, num_byzantine
    if not _is_none(attack):
        raise InputError(
            f"a scenario would ignore attack={attack['name']}: "
            f"give it to a group, as attack@scenario.GROUP={attack['name']}"
        )
    if key := _first_change(attack):
        raise InputError(f"a scenario would ignore attack.{key}: set it under scenario")
    groups, declared = _scenario_groups(scenario, num_clients, keys, fakes, class_counts)
    _check_fakes(groups, fakes)
    if num_byzantine not in (0, declared):
        raise InputError(
            f"num_byzantine = {num_byzantine}, but the scenario has {declared} malicious clients: "
            "leave it at 0, and use f to tell the defence another number"
        )
    return groups, declared


def _check_fakes(groups: list[Group], fakes: range) -> None:
    for fake in fakes:
        group = next((group for group in groups if fake in group.members), None)
        if group is None:
            raise InputError(
                f"the fake client {fake} runs no attack: list it in scenario.GROUP.ids"
            )
        if group.attack.trains:
            raise InputError(
                f"{group.name} trains on its clients' data, and fake clients have none"
            )
        if group.timing != Timing():
            raise InputError(
                f"{group.name} has fake clients, which have nothing to send while it is off: "
                "drop its timing, and use start_from.path to attack a trained model"
            )


def _single_group(
    attack: Node,
    count: int,
    num_clients: int,
    keys: Keys,
    fakes: range,
    placed: Sequence[int] | None,
) -> list[Group]:
    if _is_none(attack):
        if key := _first_change(attack):
            raise InputError(f"attack=none takes no settings, but attack.{key} is set")
        return []
    name = attack["name"]
    compromised = assign({name: count - len(fakes)}, {}, num_clients - len(fakes), keys)[name]
    members = [*(placed or compromised), *fakes]
    group = _group(name, attack, members, Timing(), "attack")
    if count == 0:
        raise InputError(f"attack={name} has no attackers: set num_byzantine above 0")
    return [group]


def _scenario_groups(
    scenario: Node,
    num_clients: int,
    keys: Keys,
    fakes: range,
    class_counts: Callable[[], np.ndarray] | None,
) -> tuple[list[Group], int]:
    nodes = {name: node for name, node in scenario.items() if isinstance(node, Mapping)}
    scalars = {key: value for key, value in parameters_of(scenario).items() if key not in nodes}
    shared: _Shared = call(_Shared, scalars, "scenario")
    if not nodes:
        raise InputError("the scenario has no groups: add one, as +attack@scenario.GROUP=alie")
    sizes, pinned, ranked, has_levels = {}, {}, {}, False
    for name, node in nodes.items():
        given, nodes[name] = _split(node, Membership)
        membership: Membership = call(Membership, given, f"scenario.{name}")
        sizes[name] = membership.size(num_clients, shared.level, f"scenario.{name}")
        has_levels |= isinstance(membership.count, list)
        if membership.ids is not None:
            pinned[name] = membership.ids
        if membership.ranked_by_class is not None and membership.ids is None:
            ranked[name] = membership
        elif membership.ranked_by_class is not None or membership.first_rank:
            # An experiment may have set these, and a user's own choice goes before its ranking.
            logger.warning("scenario.%s is not ranked: that needs ranked_by_class and no ids", name)
    for name in sorted(ranked):
        if class_counts is None:
            raise InputError(f"scenario.{name}.ranked_by_class needs data with classes")
        taken = {client for ids in pinned.values() for client in ids}
        real = class_counts()[: num_clients - len(fakes)]
        pinned[name] = ranked[name].ranked(sizes[name], real, taken, f"scenario.{name}")
    if shared.level is not None and not has_levels:
        raise InputError("scenario.level is set, but no group's count is a list: make it null")
    members = assign(sizes, pinned, num_clients, keys, len(fakes))

    groups = []
    for name in sorted(nodes):
        node, where = nodes[name], f"scenario.{name}"
        # As with attack=none, nobody in such a group attacks, and f stays as declared.
        if not _is_none(node):
            groups.append(_group(name, node, members[name], shared, where))
        elif key := _first_change(node):
            raise InputError(f"{where} has the attack none, which would ignore {where}.{key}")
    harmless = sum(len(group.members) for group in groups if not group.attack.malicious)
    return groups, sum(sizes.values()) - harmless


def _group(name: str, node: Node, members: list[int], inherited: Timing, where: str) -> Group:
    own_timing, node = _split(node, Timing)
    own_lies, node = _split(node, Lies)
    own_aim, node = _split(node, Aim)
    timing = call(Timing, _split(asdict(inherited), Timing)[0] | own_timing, where)
    attack, lies = build_attack(node, where), call(Lies, own_lies, where)
    if not attack.malicious and lies != Lies():
        raise InputError(f"{where} is not malicious, so it cannot lie about its size or loss")
    return Group(name, attack, frozenset(members), timing, lies, call(Aim, own_aim, where))


def _split(node: Node, part: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The node's values for a dataclass, less the null ones, and the rest of the node."""
    names = {field.name for field in fields(part)}
    taken = {key: value for key, value in node.items() if key in names and value is not None}
    return taken, {key: value for key, value in node.items() if key not in names}


def _is_none(node: Node) -> bool:
    """By name, so that a user's empty file is an error and not a run without attackers."""
    return node.get("name") == "none" and "_target_" not in node


def _first_change(node: Node) -> str | None:
    """A setting that a node without an attack shouldn't have."""
    defaults = asdict(Timing()) | asdict(Lies())
    changed = (k for k, v in parameters_of(node).items() if v not in (None, defaults.get(k)))
    return next(changed, None)
