"""Reading one packaged option without composing a whole config."""

from functools import cache
from pathlib import Path
from typing import cast

from omegaconf import OmegaConf

from byzlab.config.aliases import ROOT
from byzlab.config.components import Node
from byzlab.errors import unknown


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
