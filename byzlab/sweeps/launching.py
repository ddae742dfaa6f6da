"""Handing cells to one of Hydra's launchers, a job for each, and following them from here."""

import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from byzlab.config.composition import Cell, admit_modules
from byzlab.errors import InputError
from byzlab.runs.memory import device_memory
from byzlab.runs.messages import show_messages
from byzlab.runs.peak_memory import resident_peak
from byzlab.runs.runner import Pause, describe
from byzlab.runs.simulation import Row
from byzlab.sweeps.cells import Ending, results_dir, run_cell
from byzlab.sweeps.mailbox import Mailbox

_POLL_SECONDS = 0.2
_ROOM_TO_GROW = 4
_CHECKPOINT_PATIENCE_SECONDS = 60


def launch(
    cells: Mapping[int, Cell], hydra: DictConfig, report: Callable[[int, Ending], None]
) -> None:
    """Run the cells, and call `report` with each one's number as it ends."""
    numbers, jobs = list(cells), list(cells.values())
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
    folder = results_dir(jobs[0].config).resolve() / ".sweeps" / stamp
    config, mailbox = _launcher_config(hydra, folder), Mailbox(folder / "cells")
    batch_size, threads = _divide_machine(config.hydra, len(jobs))
    try:
        mailbox.path.mkdir(parents=True)
        for job, cell in enumerate(jobs):
            mailbox.post_config(job, cell.config)
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(_AlreadyComposed(), Callbacks()),  # type: ignore[arg-type]
        _Job(mailbox, list(sys.path), threads),
        config,
    )
    with _following(mailbox, lambda job, ending: report(numbers[job], ending)), _stopping(mailbox):
        for first in range(0, len(jobs), batch_size):
            try:
                batch = [cell.overrides for cell in jobs[first : first + batch_size]]
                returns = launcher.launch(batch, first)
            except Exception as error:
                raise InputError(
                    f"the launcher gave up, and the same command resumes: {describe(error)}"
                ) from error
            for returned in returns:
                _ = returned.return_value  # raises what a job met outside its cell
    shutil.rmtree(mailbox.path)
    with suppress(OSError):  # A launcher's own logs stay.
        folder.rmdir()


def launcher_for_all_cores(device: str) -> tuple[str, ...]:
    """Overrides for a job on each core, if the memory holds that many processes like this one."""
    jobs, memory = torch.get_num_threads(), device_memory(torch.device("cpu"))
    with suppress(OSError):  # Only Linux says.
        if memory is not None and (megabytes := resident_peak()):
            jobs = min(jobs, int(memory / (_ROOM_TO_GROW * megabytes * 1e6)))
    is_parallel = jobs > 1 and device == "cpu"
    return ("hydra/launcher=joblib", f"hydra.launcher.n_jobs={jobs}") if is_parallel else ()


@dataclass(frozen=True)
class _Job:
    """What a worker runs."""

    mailbox: Mailbox
    module_folders: list[str]
    threads: int

    def __call__(self, _: DictConfig) -> None:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C comes by the mailbox instead.
        show_messages()
        for folder in self.module_folders:
            admit_modules(Path(folder))
        torch.set_num_threads(self.threads)
        job = HydraConfig.get().job.num
        if not self.mailbox.should_stop():
            with self.mailbox.running(job), suppress(Pause):
                ending = run_cell(self.mailbox.config(job), [self._pause_if_asked])
                self.mailbox.post_ending(job, ending)

    def _pause_if_asked(self, _: Row) -> None:
        if self.mailbox.should_stop():
            raise Pause


class _AlreadyComposed:
    """Stands in for Hydra's config loader in a job, whose own config comes by the mailbox."""

    def load_sweep_config(self, master_config: DictConfig, _: list[str]) -> DictConfig:
        return deepcopy(master_config)


def _launcher_config(hydra: DictConfig, folder: Path) -> DictConfig:
    hydra.sweep.dir = str(folder)
    hydra.launcher = OmegaConf.to_container(hydra.launcher, resolve=True)
    return OmegaConf.create({"hydra": hydra})


def _divide_machine(hydra: Any, num_jobs: int) -> tuple[int, int]:
    """How many jobs to hand over at once, and the threads of each."""
    launcher, cores = hydra.launcher, torch.get_num_threads()
    batch_size = hydra.sweeper.max_batch_size or num_jobs
    if "n_jobs" in launcher:
        from joblib import effective_n_jobs

        if launcher.n_jobs == 0:
            raise InputError("hydra.launcher.n_jobs must not be 0")
        launcher.n_jobs = min(effective_n_jobs(launcher.n_jobs), batch_size, num_jobs)
        return batch_size, max(1, cores // launcher.n_jobs)
    if launcher["_target_"].endswith(".LocalLauncher"):  # It starts a whole batch at once.
        batch_size = min(hydra.sweeper.max_batch_size or cores, num_jobs)
        return batch_size, launcher.cpus_per_task or max(1, cores // batch_size)
    return batch_size, launcher.get("cpus_per_task") or 1


@contextmanager
def _following(mailbox: Mailbox, report: Callable[[int, Ending], None]) -> Iterator[None]:
    """Report the jobs' endings from a thread, since a launcher returns only after the last."""
    known: set[int] = set()
    is_over = threading.Event()

    def follow() -> None:
        was_last = False
        while not was_last:
            was_last = is_over.wait(_POLL_SECONDS)
            for job, ending in sorted(mailbox.endings(known).items()):
                known.add(job)
                report(job, ending)

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@contextmanager
def _stopping(mailbox: Mailbox) -> Iterator[None]:
    """On Ctrl-C, let the running jobs checkpoint before the launcher hears of it and kills them."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second one doesn't wait.
        mailbox.ask_to_stop()
        deadline = time.monotonic() + _CHECKPOINT_PATIENCE_SECONDS
        while mailbox.any_running() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
