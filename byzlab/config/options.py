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


def rule_node(choice: str | Node) -> Node:
    """An aggregator's whole node, from its name or from `name` and the parameters to change."""
    node = {"name": choice} if isinstance(choice, str) else choice
    if "_target_" not in node:
        if "name" not in node:
            raise InputError("aggregator.base needs a name or a _target_")
        node = {**option_node("aggregator", node["name"]), **node}
    return with_whole_base(node)


def with_whole_base(rule: Node) -> Node:
    """A packaged rule's `base` written out, so that its code and settings enter a run's name."""
    base, is_ours = rule.get("base"), str(rule.get("_target_")).startswith("byzlab.")
    return {**rule, "base": rule_node(base)} if is_ours and isinstance(base, str | dict) else rule
