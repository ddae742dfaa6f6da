"""Calling the callbacks of `hydra.callbacks`, with the arguments that Hydra documents."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from byzlab.config.composition import SweepCell
from byzlab.errors import InputError, describe
from byzlab.sweeps.cell_results import CellResult, results_dir, validation_of

logger = logging.getLogger(__name__)

_NO_SCORE = "no score: set evaluation.validation=0.1, since a sweeper never sees the test set"


class Callbacks:
    def __init__(self, hydra: DictConfig) -> None:
        self._hydra, self._running = hydra, dict[int, DictConfig]()
        try:
            self._callbacks = [instantiate(node) for node in hydra.callbacks.values()]
        except Exception as error:
            raise InputError(f"hydra.callbacks: {describe(error)}") from error

    @contextmanager
    def sweep(self, config: DictConfig) -> Iterator[None]:
        self._notify("multirun_start", config=config, config_name=self._hydra.job.config_name)
        yield
        self._notify("multirun_end", config=config, config_name=self._hydra.job.config_name)

    @contextmanager
    def single_run(self, cell: SweepCell) -> Iterator[None]:
        self._notify_of_run("run_start", cell)
        yield
        self._notify_of_run("run_end", cell)

    def job_started(self, number: int, cell: SweepCell, folder: Path) -> None:
        if self._callbacks and number not in self._running:
            config = self._running[number] = self._config(number, cell, folder)
            self._notify("job_start", config=config, task_function=None)

    def job_ended(self, number: int, cell: SweepCell, ending: CellResult) -> None:
        if self._callbacks:
            self.job_started(number, cell, results_dir(cell.config))  # if it never got that far
            config = self._running.pop(number)
            returned = job_return(cell, ending)
            returned.hydra_cfg = OmegaConf.masked_copy(config, "hydra")
            self._notify("job_end", config=config, job_return=returned)

    def _notify_of_run(self, event: str, cell: SweepCell) -> None:
        if self._callbacks:
            config = self._config(0, cell, results_dir(cell.config))
            self._notify(event, config=config, config_name=self._hydra.job.config_name)

    def _config(self, number: int, cell: SweepCell, folder: Path) -> DictConfig:
        config = OmegaConf.create({**cell.config, "hydra": OmegaConf.to_container(self._hydra)})
        config.hydra.job.num, config.hydra.job.id = number, str(number)
        config.hydra.overrides.task = list(cell.overrides)
        config.hydra.runtime.output_dir = str(folder.resolve())
        config.hydra.output_subdir = ".hydra"
        return config

    def _notify(self, event: str, **arguments: Any) -> None:
        """As in Hydra, an error in a callback is logged and does not stop the run."""
        for callback in reversed(self._callbacks) if event.endswith("end") else self._callbacks:
            try:
                getattr(callback, f"on_{event}")(**arguments)
            except Exception as error:
                name = f"{type(callback).__name__}.on_{event}"
                logger.warning("warning: the callback %s raised %s", name, describe(error))


def job_return(cell: SweepCell, ending: CellResult) -> JobReturn:
    """Its value, which a sweeper optimises, is the validation score."""
    returned = JobReturn(cell.overrides, OmegaConf.create(cell.config), working_dir=str(Path.cwd()))
    if ending.error is not None:
        returned.status, returned.return_value = JobStatus.FAILED, InputError(ending.error)
    else:
        score = validation_of(cell.config, ending)
        returned.status = JobStatus.COMPLETED
        returned.return_value = _NO_SCORE if score is None else score.value
    return returned
