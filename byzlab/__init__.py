"""Federated learning under Byzantine attack: run experiments and load their results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from byzlab.errors import InputError

if TYPE_CHECKING:
    from byzlab.report.loading import load
    from byzlab.runs.api import build, run

__all__ = ["InputError", "build", "load", "run"]

# Imported on first use, so that reports never pay for torch and runs never pay for pandas.
_HOMES = {"build": "byzlab.runs.api", "load": "byzlab.report.loading", "run": "byzlab.runs.api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'byzlab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
