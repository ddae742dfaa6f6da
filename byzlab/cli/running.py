"""`byzlab KEY=VALUE`: a run, a sweep, or a question about their settings."""

import argparse
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig

from byzlab.cli.arguments import only_asks, parse_arguments
from byzlab.config.composition import Composer, SweepCell
from byzlab.config.hydra_errors import plain_errors
from byzlab.config.loader import searching
from byzlab.config.options import packaged_configs
from byzlab.config.own_code import admit_modules, own_folder
from byzlab.config.startup import quick_imports
from byzlab.errors import InputError, describe
from byzlab.runs.logs import show_messages


@dataclass
class _Optuna:
    _target_: str = "byzlab.sweeps.tuning.OptunaSweeper"
    n_trials: int = 20
    n_jobs: int = 2
    sampler: Any = field(
        default_factory=lambda: {"_target_": "optuna.samplers.TPESampler", "seed": 0}
    )
    worst_over: list[str] = field(default_factory=lambda: ["attack", "scenario"])
    params: dict[str, str] | None = None
    direction: str | None = None


def main() -> int:
    arguments = parse_arguments()
    # Stored after the plug-ins have loaded, since Hydra's own for Optuna takes the same name.
    Plugins.instance()
    ConfigStore.instance().store("optuna", _Optuna, "hydra/sweeper", provider="byzlab")
    with plain_errors():
        if not only_asks(arguments):
            return _run(arguments)
        os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us.
        with searching(own_folder(arguments.config_dir)):
            hydra.main(str(packaged_configs()), "config", version_base="1.3")(print)()
        return 0


def _run(arguments: argparse.Namespace) -> int:
    show_messages()
    for flag in ("config_path", "experimental_rerun", "resolve", "package"):
        if getattr(arguments, flag):
            raise InputError(f"--{flag.replace('_', '-')} does not apply to a run; see --help")
    composer = Composer(
        arguments.overrides, arguments.config_dir, arguments.config_name or "config"
    )
    admit_modules(Path.cwd())
    settings = composer.hydra_settings()
    os.environ.update({name: str(value) for name, value in settings.job.env_set.items()})

    # The rest is imported late, so that a misspelt option doesn't wait for it.
    if arguments.multirun or (settings.mode is RunMode.MULTIRUN and not arguments.run):
        from byzlab.sweeps.sweepers import run_sweep

        return 0 if run_sweep(composer, settings) else 1

    for override in composer.typed:
        if override.key_or_group in ("hydra/launcher", "hydra/sweeper"):
            raise InputError(f"{override.key_or_group} applies only to a sweep: add -m")
    _run_once(SweepCell(arguments.overrides, composer.single()), settings)
    return 0


def _run_once(cell: SweepCell, settings: DictConfig) -> None:
    with quick_imports():
        from byzlab.store.identity import identify

        identify(cell.config)  # Hashing before importing avoids a check of the loaded code.
        from byzlab.runs.api import run_simulation
        from byzlab.runs.assembly import assemble
        from byzlab.runs.display import closing_summary
        from byzlab.runs.runner import folder_of
        from byzlab.sweeps.callbacks import Callbacks
        from byzlab.sweeps.cell_results import CellResult, ending_of

    callbacks = Callbacks(settings)
    with callbacks.single_run(cell):
        try:
            simulation = assemble(cell.config)
            callbacks.job_started(0, cell, folder_of(simulation))
            result = run_simulation(simulation)
        except Exception as error:
            callbacks.job_ended(0, cell, CellResult("failed", error=describe(error)))
            raise
        callbacks.job_ended(0, cell, ending_of(result))
    print(closing_summary(result))
