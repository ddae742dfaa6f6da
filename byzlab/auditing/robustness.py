"""A run's robustness coefficient. A run that didn't measure it is played again."""

import json
from contextlib import suppress
from dataclasses import replace

from byzlab.auditing.setup import assembled
from byzlab.config.composition import Config
from byzlab.core.files import replacing
from byzlab.measures.robustness import FIELD, Robustness
from byzlab.store.folder import RunFolder


def largest_coefficient(config: Config, folder: RunFolder) -> float | None:
    """Over the run's rounds; None if the server never sees two honest rows, or has many models."""
    if FIELD in (summary := folder.read_summary() or {}):
        return summary[FIELD]
    stored = folder.path.parent / ".sweeps" / "coefficients" / f"{folder.path.name}.json"
    with suppress(OSError, ValueError):
        return json.loads(stored.read_bytes())
    largest = _replayed(config, summary["rounds"])
    with suppress(OSError):  # It only saves time.
        stored.parent.mkdir(parents=True, exist_ok=True)
        with replacing(stored) as file:
            file.write(json.dumps(largest).encode())
    return largest


def _replayed(config: Config, rounds: int) -> float | None:
    with assembled(config) as simulation:
        server, measure = simulation.server, Robustness()
        if not measure.suits(server):
            return None
        server.plan, measure.run = replace(server.plan, keeps_updates=True), simulation
        rows = [measure.after_round(server.run_round()) for _ in range(rounds)]
    return measure.summarise(rows)[FIELD]
