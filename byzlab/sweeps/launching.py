"""Handing cells to one of Hydra's launchers, a job for each, and following them from here."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from byzlab.config.composition import SweepCell
from byzlab.errors import InputError, describe
from byzlab.sweeps.cell_results import CellResult, Report, new_sweep_folder
from byzlab.sweeps.cells import record_kill
from byzlab.sweeps.cluster_memory import gigabytes_for
from byzlab.sweeps.events import Events
from byzlab.sweeps.job import Job
from byzlab.sweeps.mailbox import Mailbox

_POLL_SECONDS = 0.2
_CHECKPOINT_PATIENCE_SECONDS = 60


def launch(events: Events, hydra: DictConfig) -> None:
    """A launcher gives up at the first job that is killed, so the rest are handed over again."""
    hydra, left = deepcopy(hydra), dict(events.cells)
    _request_memory(launcher := hydra.launcher, events)

    def report(number: int, ending: CellResult) -> None:
        del left[number]
        events.report(number, ending)

    suspects: list[int] = []
    # On a cluster, a job's death may be its node's fault.
    spare_lives, was_fruitless = set() if "n_jobs" in launcher else set(left), False
    while left:
        numbers, before = suspects[:1] or list(left), len(left)
        killed, error = _attempt({n: left[n] for n in numbers}, hydra, report)
        if "n_jobs" in launcher and len(killed) > 1:  # joblib kills the other workers too.
            suspects = list(killed)
            continue
        for number, folder in killed.items():
            if number not in spare_lives:
                how = "was killed, as it is for lack of memory or past a job's limits"
                events.ended(number, record_kill(left.pop(number).config, folder, how))
        spare_lives -= set(killed)
        suspects = [number for number in suspects if number in left]
        is_fruitless = len(left) == before and not killed
        if is_fruitless and was_fruitless:
            raise InputError(f"the launcher gave up, and the same command resumes: {error}")
        was_fruitless = is_fruitless


def _request_memory(launcher: DictConfig, events: Events) -> None:
    """Set a Slurm job's memory from the estimate, unless the user has set it."""
    requests = ("mem_gb", "mem_per_cpu", "mem_per_gpu")
    if launcher["_target_"].endswith(".SlurmLauncher") and not any(map(launcher.get, requests)):
        launcher.mem_gb = gigabytes_for(cell.config for cell in events.cells.values())


def _attempt(
    cells: Mapping[int, SweepCell], hydra: DictConfig, report: Report
) -> tuple[dict[int, Path | None], str]:
    """The cells whose jobs were killed, with their folders, and the launcher's error message."""
    numbers, jobs = list(cells), list(cells.values())
    folder = new_sweep_folder(jobs[0].config)
    config, mailbox = _launcher_config(hydra, folder, jobs[0]), Mailbox(folder / "cells")
    batch_size, cores = _divide_machine(config.hydra, len(jobs))
    try:
        mailbox.path.mkdir(parents=True)
        for job, (number, cell) in enumerate(cells.items()):
            mailbox.post_cell(job, number, cell)
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(_AlreadyComposed(), Callback()),  # type: ignore[arg-type]
        Job(mailbox, Path.cwd(), list(sys.path), os.environ.get("BYZLAB_DATA"), cores),
        config,
    )
    complaint = "no job ran"
    with _following(mailbox, lambda job, ending: report(numbers[job], ending)), _stopping(mailbox):
        try:
            for first in range(0, len(jobs), batch_size):
                batch = [cell.overrides for cell in jobs[first : first + batch_size]]
                for returned in launcher.launch(batch, first):
                    _ = returned.return_value  # raises any error from outside the cell
        except Exception as error:
            complaint = describe(error)
            while mailbox.any_running():  # Cluster jobs outlive the launcher.
                time.sleep(_POLL_SECONDS)
            _stop(mailbox)
    killed = {numbers[job]: begun for job, begun in mailbox.abandoned().items()}
    shutil.rmtree(mailbox.path)
    with suppress(OSError):  # A launcher's own logs stay.
        folder.rmdir()
    return killed, complaint


class _AlreadyComposed:
    """Stands in for Hydra's config loader in a job, whose own config comes by the mailbox."""

    def load_sweep_config(self, master_config: DictConfig, _: list[str]) -> DictConfig:
        return deepcopy(master_config)


def _launcher_config(hydra: DictConfig, folder: Path, first: SweepCell) -> DictConfig:
    hydra = OmegaConf.create({**first.config, "hydra": hydra}).hydra  # for its interpolations
    hydra.sweep.dir = str(folder)
    hydra.launcher = OmegaConf.to_container(hydra.launcher, resolve=True)
    if hydra.launcher["_target_"].endswith(".RayLauncher"):
        # The plug-in would set a size, which Ray refuses when it joins a running cluster.
        hydra.launcher.ray.init.setdefault("object_store_memory", None)
    return OmegaConf.create({"hydra": hydra})


def _divide_machine(hydra: Any, num_jobs: int) -> tuple[int, int]:
    """How many jobs to hand over at once, and the cores of each."""
    launcher, cores = hydra.launcher, torch.get_num_threads()
    most = hydra.sweeper.get("max_batch_size")
    batch_size = most or num_jobs
    if "n_jobs" in launcher:
        from joblib import effective_n_jobs

        if launcher.n_jobs == 0:
            raise InputError("hydra.launcher.n_jobs must not be 0")
        at_once = min(effective_n_jobs(launcher.n_jobs), batch_size, num_jobs)
        launcher.n_jobs = max(2, at_once)  # With 1, a killed cell would kill this process.
        return batch_size if at_once > 1 else 1, max(1, cores // at_once)
    if launcher["_target_"].endswith(".LocalLauncher"):  # It starts a whole batch at once.
        batch_size = min(most or cores, num_jobs)
        return batch_size, launcher.cpus_per_task or max(1, cores // batch_size)
    asked = launcher.get("cpus_per_task") or OmegaConf.select(launcher, "ray.remote.num_cpus")
    return batch_size, max(1, int(asked or 1))


@contextmanager
def _following(mailbox: Mailbox, report: Report) -> Iterator[None]:
    """Report the jobs' results from a thread, since a launcher returns only after the last."""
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


def _stop(mailbox: Mailbox) -> None:
    mailbox.ask_to_stop()
    deadline = time.monotonic() + _CHECKPOINT_PATIENCE_SECONDS
    while mailbox.any_running() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


@contextmanager
def _stopping(mailbox: Mailbox) -> Iterator[None]:
    """On Ctrl-C, let the running jobs checkpoint before the launcher hears of it and kills them."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second one doesn't wait.
        _stop(mailbox)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
