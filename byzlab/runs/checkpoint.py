"""A run's checkpoint: the simulation's state, and the story of how it got there."""

import logging
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from typing import IO, Any

from byzlab.core.archive import read_archive, write_archive
from byzlab.core.attributes import lost_in
from byzlab.core.files import flush_to_disk, replacing
from byzlab.core.snapshots import without_copying
from byzlab.errors import Damaged, InputError
from byzlab.runs.simulation import Simulation
from byzlab.store.folder import RunFolder
from byzlab.store.identity import Identity
from byzlab.store.migrations import FORMAT_VERSION, migrated_checkpoint

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    source_hash: str
    data: str | None = None  # the fingerprint of a user's own
    seconds: float = 0.0
    aggregation_seconds: list[float] = field(default_factory=list)
    peak_memory_mb: float | None = None
    code_changed: list[dict[str, Any]] = field(default_factory=list)


def restore(simulation: Simulation, folder: RunFolder, identity: Identity) -> Progress:
    """Load the checkpoint, if there is one, and note whether other code or data made it."""
    data, named_for = identity.sources.get("data"), folder.path.resolve().name.rpartition("-")[2]
    progress = Progress(named_for, data)
    if folder.checkpoint.exists():
        saved = migrated_checkpoint(read_archive(folder.checkpoint), simulation.workload)
        state, outputs = saved.pop("simulation"), saved.pop("outputs", ())
        progress, played = replace(progress, **saved), state["server"]["round"] - 1
        logged = [row.get("round") for row in islice(folder.read_rounds(), played)]
        if logged != list(range(1, played + 1)):
            raise Damaged(folder.rounds, f"it lacks some of the checkpoint's {played} rounds")
        if progress.data != data:
            raise InputError(f"{folder.path} began on other data than its files now hold")
        if state["server"]["weights"].shape != simulation.server.model.weights.shape:
            raise InputError(f"{folder.path} began with a model of another size than today's")
        simulation.load_state_dict(state)
        if changed := simulation.dependencies.take_over(folder, outputs):
            progress.code_changed.append({"round": simulation.server.round, "inputs": changed})
        logger.info("resuming %s at round %d", folder.path, simulation.server.round)
    if progress.source_hash != identity.source_hash:
        change = {"from": progress.source_hash, "to": identity.source_hash}
        progress.code_changed.append({"round": simulation.server.round, **change})
        progress.source_hash = identity.source_hash
    return progress


def save(simulation: Simulation, folder: RunFolder, log: IO[bytes], progress: Progress) -> None:
    """A state that would resume to another result is not saved."""
    with without_copying():
        state = simulation.state_dict()
    if lost := next(lost_in(state), None):
        if not simulation.lacks_checkpoints:
            message = "no checkpoint can hold %s, so a stopped run starts over: use self.state"
            logger.warning(message, lost)
        simulation.lacks_checkpoints = True
        return
    flush_to_disk(log)
    simulation.dependencies.write(folder, simulation.methods)
    with replacing(folder.checkpoint) as file:
        write_archive(file, saved_form(simulation, state, progress))


def saved_form(simulation: Simulation, state: dict[str, Any], progress: Progress) -> dict[str, Any]:
    story = asdict(progress) | {"outputs": sorted(simulation.dependencies.outputs)}
    return {"format_version": FORMAT_VERSION, **story, "simulation": state}
