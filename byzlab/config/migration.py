"""A stored config as today's code would have written it."""

from collections.abc import Callable, Mapping
from typing import Any

from byzlab.config.aliases import own_name

# What b3707c3 did, in the groups that it didn't have.
ADDED_GROUPS = {
    "objective": {"_target_": "byzlab.objectives.Classification", "name": "classification"},
    "algorithm": {"_target_": "byzlab.algorithms.Algorithm", "name": "plain"},
    "num_fake": 0,
    "start_from": {"path": None, "file_sha256": None},
    "success": {"unpoisoned": None, "threshold": 0.5},
}

_FLDETECTOR = "byzlab.aggregators.fldetector.FLDetector"  # b3707c3's never restarted


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    if "objective" in stored:
        return dict(stored)
    config = respelt({**stored, **ADDED_GROUPS}, own_name)
    if (rule := config.get("aggregator")) and rule.get("_target_") == _FLDETECTOR:
        rule.update(_target_=f"{_FLDETECTOR}NoRestart", name="fldetector_no_restart")
    return config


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
