"""The strategy's settings, and the options that it builds by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from byzlab.config.components import Node, build
from byzlab.config.options import option_node
from byzlab.config.ranges import Count, NonNegative, Positive, PositiveCount
from byzlab.errors import InputError

Part = TypeVar("Part")


@dataclass(frozen=True)
class StrategySettings:
    num_clients: PositiveCount
    per_round: PositiveCount | None = None
    wait_for: PositiveCount | None = None  # clients, before the first round
    query_timeout: Positive = 300.0
    node_ids: Mapping[Count, Count] | None = None  # to client ids, which are then not asked for
    evaluate: bool = False
    seed: Count = 0
    server_lr: NonNegative = 1.0
    window: PositiveCount = 3
    size_cap: Positive | None = None
    loss_cap: Positive | None = None

    def __post_init__(self) -> None:
        self.check_count("per_round", self.per_round)
        self.check_count("wait_for", self.wait_for)
        clients = list((self.node_ids or {}).values())
        if len(set(clients)) < len(clients) or max(clients, default=0) >= self.num_clients:
            raise InputError(f"node_ids must map to distinct client ids below {self.num_clients}")

    def check_count(self, name: str, count: int | None) -> None:
        if count is not None and count > self.num_clients:
            raise InputError(f"{name} = {count} exceeds the {self.num_clients} clients")


def option(group: str, choice: str | Node | Part) -> Part:
    """Build an option from its name, or a dict of `name` and parameters. Objects pass through."""
    if not isinstance(choice, str | Mapping):
        return choice
    node = {"name": choice} if isinstance(choice, str) else choice
    if "name" not in node:
        raise InputError(f"{group} needs the name of an option, as in {{'name': ...}}")
    # Such as the `base` policy that a schedule decays.
    inner: dict[str, Part] = {
        k: option(group, v) for k, v in node.items() if isinstance(v, Mapping) and "name" in v
    }
    part: Part = build({**option_node(group, node["name"]), **node, **inner}, group)
    return part
