"""What one of a launcher's jobs runs, on this machine or on another."""

import os
import platform
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from byzlab.config.own_code import admit_modules
from byzlab.core.threads import compute_alone
from byzlab.errors import InputError
from byzlab.runs.logs import show_messages
from byzlab.runs.runner import Pause
from byzlab.runs.simulation import Row
from byzlab.sweeps.callbacks import Callbacks
from byzlab.sweeps.cells import run_cell_apart
from byzlab.sweeps.mailbox import Mailbox


@dataclass(frozen=True)
class Job:
    """Its process may have run other cells, and need not share the sweep's environment."""

    mailbox: Mailbox
    working_folder: Path
    module_folders: list[str]
    data_folder: str | None
    cores: int

    def __call__(self, _: DictConfig) -> None:
        for folder in (self.mailbox.path, self.working_folder):
            if not folder.is_dir():
                raise InputError(
                    f"{platform.node()} has no {folder}: while a sweep runs, all its machines "
                    "must share results_dir and the working folder"
                )
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C comes by the mailbox instead.
        os.chdir(self.working_folder)
        if self.data_folder is not None:
            os.environ["BYZLAB_DATA"] = self.data_folder
        show_messages()
        for module_folder in self.module_folders:
            admit_modules(Path(module_folder))
        compute_alone(self.cores)
        hydra: Any = HydraConfig.get()
        if not self.mailbox.should_stop():
            with self.mailbox.running(hydra.job.num), suppress(Pause):
                self._run(hydra.job.num, Callbacks(hydra))

    def _run(self, job: int, callbacks: Callbacks) -> None:
        number, cell = self.mailbox.cell(job)

        def announce(folder: Path, _: float) -> None:
            self.mailbox.post_folder(job, folder)
            callbacks.job_started(number, cell, folder)

        ending = run_cell_apart(cell.config, [self._pause_if_asked], announce)
        callbacks.job_ended(number, cell, ending)
        self.mailbox.post_ending(job, ending)

    def _pause_if_asked(self, _: Row) -> None:
        if self.mailbox.should_stop():
            raise Pause
