"""A stored config as today's code would have written it."""

from collections.abc import Callable, Mapping
from typing import Any

from byzlab.config.aliases import own_name


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    return respelt(dict(stored), own_name)


def respelt(node: Any, spell: Callable[[str], str]) -> Any:
    """With one spelling of each `_target_`, so that equal settings are equal configs."""
    if isinstance(node, list):
        return [respelt(item, spell) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: spell(value) if key == "_target_" and isinstance(value, str) else respelt(value, spell)
        for key, value in node.items()
    }
