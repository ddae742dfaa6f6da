"""Running from a script or notebook."""

from collections.abc import Sequence
from pathlib import Path

from byzlab.config.composition import Config, compose_config
from byzlab.runs.assembly import assemble
from byzlab.runs.display import round_progress
from byzlab.runs.runner import Result, execute
from byzlab.runs.simulation import Simulation


def run(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Result:
    """One run, as the command line would do it. The result has `path`, `config` and `summary`."""
    return run_config(compose_config(overrides, config_dir))


def build(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> Simulation:
    """The same experiment, to be driven by hand through its `server`. Nothing is written."""
    return assemble(compose_config(overrides, config_dir))


def run_config(config: Config) -> Result:
    simulation = assemble(config)
    with round_progress(simulation) as show:
        return execute(simulation, [show])
