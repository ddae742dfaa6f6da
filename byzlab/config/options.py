"""Reading one packaged option without composing a whole config."""

from functools import cache
from pathlib import Path
from typing import cast

from omegaconf import OmegaConf

from byzlab.config.aliases import ROOT
from byzlab.config.components import Node
from byzlab.errors import InputError, unknown

# A run may have several options of these, each under its own name.
CHAINED_GROUPS = "pre", "measure"
DEFENCE_GROUPS = "aggregator", "pre", "repair"
# The parameter by which an option of these groups names another of the same group.
INNER_OPTIONS = {"aggregator": "base", "compression": "then"}


def packaged_configs() -> Path:
    return ROOT / "conf"


def option_names(group: str) -> list[str]:
    return sorted(path.stem for path in (packaged_configs() / group).glob("*.yaml"))


@cache
def option_node(group: str, name: str) -> Node:
    if name not in option_names(group):
        raise unknown(group, name, option_names(group))
    loaded = OmegaConf.load(packaged_configs() / group / f"{name}.yaml")
    return cast(Node, OmegaConf.to_container(loaded))


def whole_node(group: str, choice: str | Node, where: str) -> Node:
    """An option's whole node, from its name or from `name` and the parameters to change."""
    node = {"name": choice} if isinstance(choice, str) else choice
    if "_target_" not in node:
        if "name" not in node:
            raise InputError(f"{where} needs a name or a _target_")
        node = {**option_node(group, node["name"]), **node}
    return with_whole_inner(group, node)


def rule_node(choice: str | Node) -> Node:
    return whole_node("aggregator", choice, "aggregator.base")


def with_whole_inner(group: str, node: Node) -> Node:
    """A packaged option's inner one written out, so its code and settings enter a run's name."""
    key = INNER_OPTIONS[group]
    inner, is_ours = node.get(key), str(node.get("_target_")).startswith("byzlab.")
    if not (is_ours and isinstance(inner, str | dict)):
        return node
    return {**node, key: whole_node(group, inner, f"{group}.{key}")}
