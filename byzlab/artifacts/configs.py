"""A stored config, as an artifact holds it and as another machine runs it."""

from collections.abc import Mapping
from typing import Any

from byzlab.config.composition import Config, compose_config
from byzlab.config.settings import decisive


def portable(config: Mapping[str, Any]) -> Config:
    """Without the settings that say where and how the author stored and showed the run."""
    return decisive(config) | {"experiment": config.get("experiment") or {}}


def runnable(config: Mapping[str, Any], **changes: Any) -> Config:
    """Its clients are in this process, which gives the same numbers and opens no port."""
    defaults = compose_config([])
    resources = {k: v for k, v in config["resources"].items() if k != "sha256"}  # It is derived.
    local = {"resources": resources, "transport": defaults["transport"]}
    return defaults | portable(config) | local | changes
