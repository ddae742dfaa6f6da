"""Running from a script or notebook."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from byzlab.config.composition import admit_modules, compose_config
from byzlab.errors import InputError
from byzlab.runs.assembly import assemble
from byzlab.runs.display import round_progress
from byzlab.runs.runner import execute, offering_redo
from byzlab.runs.simulation import Simulation
from byzlab.store.caveats import warnings_of
from byzlab.store.folder import RunFolder
from byzlab.store.integrity import check_config
from byzlab.store.result import Result, stored_result

logger = logging.getLogger(__name__)


def run(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Result:
    """One run, as the command line would do it. The result has `path`, `config` and `summary`."""
    return run_simulation(assemble(compose_config(overrides, config_dir)))


def build(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Simulation:
    """The same experiment, to be driven by hand through its `server`. Nothing is written."""
    return assemble(compose_config(overrides, config_dir), by_hand=True)


def resume(folder: str | Path, config_dir: str | Path | None = None) -> Result:
    """Continue a stored run in its folder, under today's code. The summary says if that changed.

    `config_dir` is where the run's own modules are, if not where they were when it began.
    """
    stored = RunFolder(Path(folder).expanduser())
    with offering_redo():
        config = stored.read_config()
        config |= {"results_dir": str(stored.path.resolve().parent), "redo_damaged": False}
        if result := stored_result(stored, config):
            return _warned(result)
        if named := re.search(r"-([0-9a-f]{12})-[0-9a-f]{8}$", stored.path.resolve().name):
            check_config(stored, named[1])
    if (modules := config_dir or config.get("config_dir")) is not None:
        admit_modules(Path(modules).expanduser())
    config["resources"] = dict(config["resources"])
    digest = config["resources"].pop("sha256", None)
    simulation = assemble(config)
    if simulation.config["resources"].get("sha256") != digest:
        raise InputError(f"{stored.path} began with other resources than its file now holds")
    if not stored.checkpoint.exists():
        logger.info("%s has no checkpoint, so the run starts over", stored.path)
        return run_simulation(simulation)
    return run_simulation(simulation, stored)


def run_simulation(simulation: Simulation, folder: RunFolder | None = None) -> Result:
    with round_progress(simulation) as show:
        result = execute(simulation, [show], folder)
    return _warned(result)


def _warned(result: Result) -> Result:
    for warning in warnings_of(result.summary):
        logger.warning("warning: %s", warning)
    return result
