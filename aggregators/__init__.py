"""Defences. `create` builds one by name; subclass `Aggregator` or `PreAggregator` to add one."""

from importlib import import_module
from typing import Any

from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context, Verdict

from .base import Aggregator, PreAggregator
from .defence import Defence, create

__all__ = [
    "Aggregate",
    "Aggregator",
    "Context",
    "Defence",
    "PreAggregator",
    "Updates",
    "Verdict",
    "check_defence",
    "create",
    "defence_checks",
]


def __getattr__(name: str) -> Any:
    # A run's source hash follows import statements, and the conformance kit affects no result.
    if name not in ("check_defence", "defence_checks"):
        raise AttributeError(f"module 'aggregators' has no attribute {name!r}")
    return getattr(import_module("byzlab.aggregators.conformance.cases"), name)
