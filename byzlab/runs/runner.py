"""Running a simulation into its folder: skip it if finished, resume it if not."""

import logging
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from byzlab.config.composition import Config
from byzlab.errors import InputError
from byzlab.runs.archive import read_archive, write_archive
from byzlab.runs.folder import RunFolder, flush_to_disk, json_line, replacing
from byzlab.runs.identity import Identity, identify
from byzlab.runs.simulation import Row, Simulation

logger = logging.getLogger(__name__)

Observer = Callable[[Row], None]


@dataclass(frozen=True)
class Result:
    path: Path
    config: Config
    summary: dict[str, Any]
    reused: bool  # it had already ended, so nothing was trained


def execute(simulation: Simulation, observers: Sequence[Observer] = ()) -> Result:
    """Run to the end. An error is recorded as a `failed` run, and then raised."""
    identity = identify(simulation.config, simulation.workload.data.dataset.fingerprint)
    folder = RunFolder(identity.folder)
    with _claim(folder):
        with replacing(folder.requested) as file:
            file.write(f"{time.time()}\n".encode())
        summary = folder.read_summary()
        if summary is not None and summary["status"] != "failed":
            return Result(folder.path, simulation.config, summary, reused=True)
        folder.write_config(simulation.config)
        try:
            seconds = _play(simulation, folder, observers)
        except Exception as error:
            failure = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
            folder.write_summary(failure | provenance(identity))
            raise
        model = simulation.workload.layout.named(simulation.server.model)
        with replacing(folder.model) as file:
            np.savez(file, **{name: value.cpu().numpy() for name, value in model.items()})  # type: ignore[arg-type]
        summary = simulation.summarise(folder.read_rounds())
        folder.write_summary(summary | {"seconds": seconds} | provenance(identity))
        folder.checkpoint.unlink(missing_ok=True)
        return Result(folder.path, simulation.config, folder.read_summary() or {}, reused=False)


def provenance(identity: Identity) -> dict[str, Any]:
    try:
        own_version = version("byzlab")
    except PackageNotFoundError:
        own_version = "not installed"
    return {
        "settings_hash": identity.settings_hash,
        "source_hash": identity.source_hash,
        "sources": identity.sources,
        "versions": {
            "byzlab": own_version,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
        },
    }


def _claim(folder: RunFolder) -> Any:
    """The run's lock, held. The system frees it when its holder dies."""
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error
    lock = FileLock(folder.lock)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        logger.info("waiting for another process that is running %s", folder.path)
        return lock.acquire()


def _play(simulation: Simulation, folder: RunFolder, observers: Sequence[Observer]) -> float:
    """Play the remaining rounds, and return the seconds spent in all of them."""
    seconds, logged_bytes = 0.0, 0
    if folder.checkpoint.exists():
        saved = read_archive(folder.checkpoint)
        seconds, logged_bytes = saved["seconds"], saved["logged_bytes"]
        if not folder.rounds.exists() or folder.rounds.stat().st_size < logged_bytes:
            raise InputError(f"{folder.rounds} has lost rounds: delete the folder to start over")
        simulation.load_state_dict(saved.pop("simulation"))
        logger.info("resuming %s at round %d", folder.path, simulation.server.round)
    with folder.rounds.open("ab") as log:
        log.truncate(logged_bytes)  # Rounds after the checkpoint are played again.
        last_saved = time.monotonic()
        while not simulation.done:
            started = time.perf_counter()
            row = simulation.step()
            seconds += time.perf_counter() - started
            log.write(json_line(row))
            log.flush()
            for observe in observers:
                observe(row)
            if time.monotonic() - last_saved >= simulation.settings.checkpoint_seconds:
                flush_to_disk(log)
                state = {"seconds": seconds, "logged_bytes": log.tell()}
                with replacing(folder.checkpoint) as file:
                    write_archive(file, state | {"simulation": simulation.state_dict()})
                last_saved = time.monotonic()
        flush_to_disk(log)
    return seconds
