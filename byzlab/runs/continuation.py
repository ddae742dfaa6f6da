"""The state that a finished run keeps, so that a longer one needn't play its rounds again.

It is that of before the last round, which is evaluated and logged as no other round is.
"""

import logging
import shutil
from contextlib import suppress

from byzlab.core.archive import archive_bytes, read_archive, write_archive
from byzlab.core.files import replacing
from byzlab.core.snapshots import without_copying
from byzlab.runs.checkpoint import Progress, saved_form
from byzlab.runs.simulation import Simulation
from byzlab.store.folder import RunFolder

logger = logging.getLogger(__name__)


def keep(simulation: Simulation, folder: RunFolder, progress: Progress) -> None:
    most = simulation.settings.continuation_mb * 2**20
    if not (most and simulation.may_store_clients):
        return
    # No run fails for the sake of this: without it, a longer run starts over.
    with suppress(Exception), without_copying():
        saved = saved_form(simulation, simulation.state_dict(), progress)
        saved["kernels"] = _kernels(simulation)
        if archive_bytes(saved) <= most:
            with replacing(folder.continuation) as file:
                write_archive(file, saved)


def take_over(shorter: RunFolder, simulation: Simulation, folder: RunFolder, code: str) -> None:
    """Give `folder` the shorter run's state as its checkpoint. `code` is the hash that made it."""
    if not shorter.continuation.exists():
        logger.info("%s kept no state, so its rounds are played again", shorter.path)
        return
    saved = read_archive(shorter.continuation)
    if saved.pop("kernels") != _kernels(simulation) and not simulation.settings.continued_from:
        logger.info("a run this long uses the compiled kernels, so it starts from round 1")
        return
    for name in ("rounds", "dependencies"):
        if (source := getattr(shorter, name)).exists():
            with source.open("rb") as original, replacing(getattr(folder, name)) as copy:
                shutil.copyfileobj(original, copy)
    with replacing(folder.checkpoint) as file:
        write_archive(file, saved | {"source_hash": code})


def _kernels(simulation: Simulation) -> list[bool]:
    """Only long runs repay compiling them, and they round differently from torch."""
    return [simulation.workload.program is not None, simulation.server.plan.compiles]
