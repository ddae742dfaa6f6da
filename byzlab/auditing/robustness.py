"""The empirical robustness coefficient, which needs a run's updates and so plays it again.

Allouah et al., "Fixing by Mixing", AISTATS 2023, Definition 2 and Figure 2.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from torch import Tensor

from byzlab.auditing.setup import assembled
from byzlab.config.composition import Config
from byzlab.core.files import replacing
from byzlab.core.updates import Updates


def coefficient(delta: Tensor, honest: Tensor) -> float:
    """The squared distance from the honest mean, over the honest rows' mean squared distance."""
    mean = honest.double().mean(dim=0)
    variance = sum(float((row - mean).square().sum()) for row in honest) / len(honest)
    return float((delta - mean).square().sum()) / variance if variance else np.nan


def largest_coefficient(config: Config, run_folder: Path) -> float | None:
    """Over the run's rounds; None if the server never sees two honest rows, or has many models."""
    stored = run_folder.parent / ".sweeps" / "coefficients" / f"{run_folder.name}.json"
    with suppress(OSError, ValueError):
        return json.loads(stored.read_bytes())
    found = [value for value in _by_round(config) if not np.isnan(value)]
    largest = max(found, default=None)
    with suppress(OSError):  # It only saves time.
        stored.parent.mkdir(parents=True, exist_ok=True)
        with replacing(stored) as file:
            file.write(json.dumps(largest).encode())
    return largest


def _by_round(config: Config) -> list[float]:
    found: list[float] = []
    with assembled(config) as simulation:
        if (server := simulation.server).collection.hides_updates or server.model.is_ensemble:
            return []
        while server.round <= config["rounds"] and server.model.is_finite():
            with server.keyed("select"):
                server.select_clients()
            with server.keyed("train"):
                server.train_model()
            updates = Updates.join(server.updates).copy()  # The rule may write to its input.
            with server.keyed("update"):
                report = server.update_model()
            attackers = simulation.adversary.attackers_in(report.round)
            is_honest = ~np.isin(updates.ids, list(attackers)) & updates.well_formed()
            if not is_honest.any() and len(updates) > len(attackers):
                break  # The model is beyond training.
            if report.outcome is not None and is_honest.sum() > 1:
                found.append(coefficient(report.outcome.delta, updates.deltas[is_honest]))
    return found
