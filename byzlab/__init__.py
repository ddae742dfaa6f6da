"""Federated learning under Byzantine attack: add a method, run it, and load the results."""

import random as _random
from importlib import import_module
from typing import TYPE_CHECKING, Any

from byzlab.config import importing
from byzlab.errors import InputError

if TYPE_CHECKING:
    from aggregators import Aggregator, PreAggregator
    from attacks import Attack
    from byzlab.auditing.audit import audit
    from byzlab.core.metric_info import MetricInfo
    from byzlab.leaderboard.attack_audit import audit_attack
    from byzlab.measures.base import Measure
    from byzlab.repairs.base import Repair
    from byzlab.report.loading import load
    from byzlab.runs.api import build, resume, run
    from clients import Client
    from server import Server

__all__ = [
    "Aggregator",
    "Attack",
    "Client",
    "InputError",
    "Measure",
    "MetricInfo",
    "PreAggregator",
    "Repair",
    "Server",
    "audit",
    "audit_attack",
    "build",
    "load",
    "resume",
    "run",
]

# Imported on first use, so that reports never pay for torch and runs never pay for pandas.
_HOMES = {
    "Aggregator": "aggregators",
    "Attack": "attacks",
    "Client": "clients",
    "Measure": "measures.base",
    "MetricInfo": "core.metric_info",
    "PreAggregator": "aggregators",
    "Repair": "repairs.base",
    "Server": "server",
    "audit": "auditing.audit",
    "audit_attack": "leaderboard.attack_audit",
    "build": "runs.api",
    "load": "report.loading",
    "resume": "runs.api",
    "run": "runs.api",
}

importing.install()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'byzlab' has no attribute {name!r}")
    state = _random.getstate()  # Importing rich draws from it, and the caller may have seeded it.
    try:
        return getattr(import_module(f"byzlab.{_HOMES[name]}"), name)
    finally:
        _random.setstate(state)
