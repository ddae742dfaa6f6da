"""Running from a script or notebook."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from byzlab.config.composition import Config, compose_config
from byzlab.config.grid import parse
from byzlab.config.hydra_errors import plain_errors
from byzlab.config.own_code import admit_modules
from byzlab.config.settings import INCIDENTAL_KEYS
from byzlab.errors import InputError
from byzlab.runs.assembly import assemble
from byzlab.runs.display import round_progress
from byzlab.runs.runner import execute, head_start, offering_redo, reuse
from byzlab.runs.simulation import Simulation
from byzlab.store.caveats import warnings_of
from byzlab.store.folder import RunFolder
from byzlab.store.integrity import check_config
from byzlab.store.result import Result

logger = logging.getLogger(__name__)


def run(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Result:
    """One run, as the command line would do it. The result has `path`, `config` and `summary`."""
    return run_simulation(assemble(compose_config(overrides, config_dir)))


def build(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Simulation:
    """The same experiment, to be driven by hand through its `server`. Nothing is written."""
    return assemble(compose_config(overrides, config_dir), by_hand=True)


def resume(
    folder: str | Path, overrides: Sequence[str] = (), config_dir: str | Path | None = None
) -> Result:
    """Continue a stored run under today's code. The summary says if that has changed.

    With `["rounds=N"]` it goes on to round N, in a new folder beside the old one. `config_dir` is
    where the run's own modules are, if not where they were when it began.
    """
    stored = RunFolder(Path(folder).expanduser())
    with offering_redo():
        config = stored.read_config()
    config |= {"results_dir": str(stored.path.resolve().parent), "redo_damaged": False}
    changes = _changes(overrides, config)
    rounds = changes.pop("rounds", config["rounds"])
    result = _finished(stored, config | changes, config_dir)
    if rounds == config["rounds"]:
        return _warned(result)
    if result.summary.get("depends_on_rounds"):
        changes["continued_from"] = [*config.get("continued_from", ()), config["rounds"]]
    longer = _assembled_again(stored, config | changes | {"rounds": rounds}, config_dir)
    return _warned(_shown(longer, head_start(longer, result)))


def _changes(overrides: Sequence[str], config: Config) -> Config:
    if isinstance(overrides, str | Path):
        raise InputError("overrides must be a list, such as ['rounds=200']; name config_dir=")
    with plain_errors():
        keys = [parse(line).key_or_group for line in overrides]
    for key in sorted({*keys} - {"rounds", *INCIDENTAL_KEYS} | {*keys} & {"experiment"}):
        raise InputError(
            f"a run continues with its own settings, so {key} can't change: "
            "start_from.path=RUN begins another run from its model"
        )
    composed = compose_config(overrides) if keys else {}
    rounds = composed["rounds"] if "rounds" in keys else config["rounds"]
    if type(rounds) is not int or rounds < config["rounds"]:
        raise InputError(f"rounds is the new total, so it must be {config['rounds']} or more")
    return {key: composed[key] for key in keys}


def _finished(stored: RunFolder, config: Config, config_dir: str | Path | None) -> Result:
    with offering_redo():
        if result := reuse(stored, config):
            return result
        if named := re.search(r"-([0-9a-f]{12})-[0-9a-f]{8}$", stored.path.resolve().name):
            check_config(stored, named[1])
    simulation = _assembled_again(stored, config, config_dir)
    if not stored.checkpoint.exists():
        logger.info("%s has no checkpoint, so the run starts over", stored.path)
        return _shown(simulation)
    return _shown(simulation, stored)


def _assembled_again(
    stored: RunFolder, config: Config, config_dir: str | Path | None
) -> Simulation:
    if (modules := config_dir or config.get("config_dir")) is not None:
        admit_modules(Path(modules).expanduser())
    resources = dict(config["resources"])
    digest = resources.pop("sha256", None)
    simulation = assemble(config | {"resources": resources})
    if simulation.config["resources"].get("sha256") != digest:
        raise InputError(f"{stored.path} began with other resources than its file now holds")
    return simulation


def run_simulation(simulation: Simulation) -> Result:
    return _warned(_shown(simulation))


def _shown(simulation: Simulation, folder: RunFolder | None = None) -> Result:
    with round_progress(simulation) as show:
        return execute(simulation, [show], folder)


def _warned(result: Result) -> Result:
    for warning in warnings_of(result.summary):
        logger.warning("warning: %s", warning)
    return result
