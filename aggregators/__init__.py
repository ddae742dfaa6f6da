"""Defences. `create` builds one by name; subclass `Aggregator` or `PreAggregator` to add one."""

from aggregators.base import Aggregator, PreAggregator
from aggregators.defence import Defence, create
from byzlab.core.judgement import Aggregate, Context, Verdict
from byzlab.core.updates import Updates

__all__ = [
    "Aggregate",
    "Aggregator",
    "Context",
    "Defence",
    "PreAggregator",
    "Updates",
    "Verdict",
    "create",
]
