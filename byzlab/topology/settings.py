"""The keys under `topology` that every graph has. Defaults live in conf/config.yaml."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from byzlab.config.components import Node, call, parameters_of
from byzlab.config.ranges import Count, NonNegative, PositiveShare
from byzlab.errors import InputError

Weights = Literal["metropolis"] | PositiveShare | None


@dataclass(frozen=True)
class TopologySettings:
    weights: Weights = None
    attackers: list[Count] | None = None
    absent: list[Count] | None = None
    true_f: bool = False
    allow_disconnected: bool = False
    initial_spread: NonNegative = 0.0
    floor: bool = True

    def check_ids(self, num_clients: int) -> None:
        seen: set[int] = set()
        for key, ids in {"attackers": self.attackers, "absent": self.absent}.items():
            for node in ids or ():
                found = f"topology.{key} holds {node}"
                if node >= num_clients:
                    raise InputError(f"{found}, but the nodes are 0 to {num_clients - 1}")
                if node in seen:
                    raise InputError(f"{found}, which is listed already")
                seen.add(node)


def is_gossip(node: Node) -> bool:
    """By name, so that a user's empty file is an error and not a run with a server."""
    return "_target_" in node or node.get("name") != "none"


def split_topology(node: Node) -> tuple[TopologySettings, dict[str, Any]]:
    """The shared settings, and the node that describes the graph."""
    names = {field.name for field in fields(TopologySettings)}
    shared = call(TopologySettings, {k: v for k, v in node.items() if k in names}, "topology")
    return shared, {key: value for key, value in node.items() if key not in names}


def refuse_unused(node: Node) -> None:
    """For a run with a server."""
    usual = vars(TopologySettings())
    for key, value in parameters_of(node).items():
        if value != usual.get(key):
            raise InputError(f"topology.{key} has no effect with a server: choose a topology")
