"""Running a simulation into its folder: skip it if finished, resume it if not."""

import logging
import platform
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from byzlab.config.composition import Config
from byzlab.config.settings import digest
from byzlab.core.files import flush_to_disk, replacing
from byzlab.errors import NO_ROOM, Damaged, Illegal, InputError, blame_for, describe
from byzlab.measures.privacy_account import without_fills
from byzlab.measures.trackers import send_stored, tracking
from byzlab.runs import checkpoint, continuation
from byzlab.runs.peak_memory import watch_peak_memory
from byzlab.runs.saved_model import write_model, write_personal_models
from byzlab.runs.simulation import Row, Simulation
from byzlab.store.caveats import count_mishaps
from byzlab.store.dependencies import outdated, summary_fields
from byzlab.store.folder import RunFolder, json_line
from byzlab.store.identity import Identity, identify
from byzlab.store.integrity import log_digest
from byzlab.store.result import Result, note_request, read_result, stored_result
from byzlab.store.sources import discounting_own_changes
from byzlab.store.tracking import require_trackers, trackers_behind

logger = logging.getLogger(__name__)

Observer = Callable[[Row], None]


class _Log:
    """A run's rounds, read afresh for each measure, since they may not fit in memory."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def __iter__(self) -> Iterator[Row]:
        return self._folder.read_rounds()


class Pause(KeyboardInterrupt):
    """Raised by an observer, and so between rounds: the run checkpoints and then stops."""


def execute(
    simulation: Simulation, observers: Sequence[Observer] = (), folder: RunFolder | None = None
) -> Result:
    """Run to the end. An error is recorded as a `failed` run, and then raised.

    A `folder` is that of an earlier start, to be continued whatever today's code would name it.
    """
    require_trackers(simulation.config)
    identity = _identify(simulation)
    folder = folder or RunFolder(identity.folder)
    with offering_redo(), _explaining_full_disk(folder), ExitStack() as claim:
        # To be redone, a damaged folder is met again below, under the lock.
        with suppress(*[Damaged] * simulation.settings.redo_damaged):
            if stored := reuse(folder, simulation.config):
                return stored
        claim.enter_context(_claim(folder))
        try:
            if stored := read_result(folder, simulation.config):  # another process's
                note_request(folder, simulation.config)
                send_stored(folder, simulation.config)
                return stored
            progress = checkpoint.restore(simulation, folder, identity)
        except Damaged as damage:
            if not simulation.settings.redo_damaged:
                raise
            logger.warning("%s; the folder's files are now in %s", damage, folder.set_aside())
            progress = checkpoint.restore(simulation, folder, identity)
        if folder.path == identity.folder:
            _point_out_orphans(folder)
            folder.write_config(simulation.config)
        else:
            identity = replace(identity, settings_hash=folder.stored_settings_hash())
        _begin(folder)
        try:
            folder.keep_rounds(simulation.server.round - 1)  # Any later ones are played again.
            trackers = claim.enter_context(tracking(folder, simulation.config))
            measures = *simulation.measures.values(), *trackers
            observers = [*(measure.after_logging for measure in measures), *observers]
            with (
                simulation.dependencies.watching(),
                discounting_own_changes(simulation.config, plays=True) as has_leftovers,
            ):
                if has_leftovers:
                    simulation.dependencies.forbid_reuse()
                _play(simulation, folder, progress, observers)
            write_model(simulation.model(), folder.model)
            write_personal_models(simulation, folder.personal_models)
            summary = simulation.summarise(_Log(folder))
            inputs = simulation.workload.data.dataset.describe()
            inputs = inputs if summary.get("epsilon") is None else without_fills(inputs)
            with replacing(folder.inputs) as file:
                file.write(json_line(inputs | simulation.workload.objective.facts()))
            summary |= count_mishaps(folder.read_rounds(), bool(summary["byzantine"]))
            summary |= _usage(progress)
            summary["rounds_sha256"] = log_digest(folder)[1]
            read = simulation.dependencies.write(folder, simulation.methods)
        except Exception as error:
            _fail(folder, identity, error)
            raise
        if progress.code_changed:
            summary["code_changed"] = progress.code_changed
        if has_leftovers:
            summary["state_left_over"] = True
        files, environment = summary_fields(read)
        identity = replace(identity, sources=identity.sources | files)
        summary |= {"environment": environment} if environment else {}
        folder.write_summary(summary | _provenance(identity))
        folder.checkpoint.unlink(missing_ok=True)
        return Result(folder.path, simulation.config, folder.read_summary() or {}, reused=False)


def reuse(folder: RunFolder, config: Config) -> Result | None:
    """The result in `folder`, if its run has ended, which the trackers are then sent."""
    if (result := stored_result(folder, config)) and trackers_behind(folder, config):
        with ExitStack() as claim:
            with suppress(OSError):  # A tracker warns of a read-only folder.
                claim.enter_context(FileLock(folder.lock))
            send_stored(folder, config)
    return result


@contextmanager
def offering_redo() -> Iterator[None]:
    try:
        yield
    except Damaged as damage:
        raise InputError(
            f"{damage}: restore it, or add redo_damaged=true to the run's command, which sets "
            "the folder aside and runs it again"
        ) from damage


def head_start(simulation: Simulation, shorter: Result) -> RunFolder:
    """The folder of a run that continues `shorter`, holding the state that that one kept.

    After a change of code it is no run of today's code, and so doesn't take that run's name.
    """
    identity, stored = _identify(simulation), RunFolder(shorter.path)
    code, summary = identity.source_hash, shorter.summary
    if not identity.sources.items() <= summary["sources"].items():
        code = summary["source_hash"]
    folder = RunFolder(identity.folder)
    is_mixed = code != identity.source_hash or summary.get("code_changed") or outdated(stored)
    if is_mixed and stored.continuation.exists():
        name = f"{identity.folder.name.rpartition('-')[0]}-{digest([stored.path.name])[:8]}"
        folder = RunFolder(identity.folder.with_name(name))
    with _explaining_full_disk(folder), _claim(folder):
        if not (_has_ended(folder) or folder.checkpoint.exists()):
            folder.write_config(simulation.config)
            continuation.take_over(stored, simulation, folder, code)
    return folder


def folder_of(simulation: Simulation) -> Path:
    return _identify(simulation).folder


def record_failure(config: Config, error: Exception, begun: Path | None = None) -> Path:
    """Leave a `failed` run for a config that could not be assembled, or in the folder `begun`."""
    identity = identify(config)
    folder = RunFolder(begun or identity.folder)
    with _claim(folder):
        if not _has_ended(folder):  # It may have run where the device or the data was there.
            if begun is None or not folder.config.exists():
                folder.write_config(config)
            _begin(folder)
            _fail(folder, replace(identity, settings_hash=folder.stored_settings_hash()), error)
    return folder.path


def _identify(simulation: Simulation) -> Identity:
    return identify(simulation.config, simulation.workload.data.dataset.fingerprint)


def _has_ended(folder: RunFolder) -> bool:
    summary = folder.read_summary()
    return summary is not None and summary["status"] != "failed"


@contextmanager
def _explaining_full_disk(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"cannot write {error.filename or folder.path}: {error.strerror}. Make room, and the "
            "same command resumes the run"
        ) from error


def _usage(progress: checkpoint.Progress) -> dict[str, float | None]:
    # The median, since the first round may compile kernels.
    typical = median(progress.aggregation_seconds) if progress.aggregation_seconds else None
    return {
        "seconds": progress.seconds,
        "aggregation_seconds": typical,
        "peak_memory_mb": progress.peak_memory_mb,
    }


def _point_out_orphans(folder: RunFolder) -> None:
    if not folder.config.exists():
        same_settings = folder.path.name.rpartition("-")[0]
        for orphan in folder.path.parent.glob(f"{same_settings}-*/{folder.checkpoint.name}"):
            logger.info("other code left this run unfinished: byzlab resume %s", orphan.parent)


def _begin(folder: RunFolder) -> None:
    folder.mark_requested()
    folder.summary.unlink(missing_ok=True)
    folder.traceback.unlink(missing_ok=True)


def _fail(folder: RunFolder, identity: Identity, error: Exception) -> None:
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return  # The run was interrupted, and a record of that would need room too.
    if not isinstance(error, InputError):
        folder.traceback.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
    summary = {"status": "failed", "error": describe(error), "illegal": isinstance(error, Illegal)}
    summary["blame"] = blame_for(error)
    folder.write_summary(summary | _provenance(identity))


def _provenance(identity: Identity) -> dict[str, Any]:
    return {
        "settings_hash": identity.settings_hash,
        "source_hash": identity.source_hash,
        "sources": identity.sources,
        "versions": _versions(),
    }


@cache
def _versions() -> dict[str, str]:
    try:
        own_version = version("byzlab")
    except PackageNotFoundError:
        own_version = "not installed"
    return {
        "byzlab": own_version,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "numba": version("numba"),
    }


def _claim(folder: RunFolder) -> AbstractContextManager[object]:
    """The run's lock, held. The system frees it when its holder dies."""
    lock = FileLock(folder.lock)
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        return lock.acquire(blocking=False)
    except Timeout:
        logger.info("waiting for another process that is running %s", folder.path)
        return lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write under results_dir: {error}") from error


def _play(
    simulation: Simulation,
    folder: RunFolder,
    progress: checkpoint.Progress,
    observers: Sequence[Observer],
) -> None:
    with ExitStack() as stack:
        stack.callback(simulation.close)
        log = stack.enter_context(folder.rounds.open("ab"))
        observers = [*observers, stack.enter_context(_pause_on_interrupt())]
        last_saved, peak = time.monotonic(), watch_peak_memory(simulation.workload.device)

        def with_peak() -> checkpoint.Progress:
            progress.peak_memory_mb = max(peak() or 0, progress.peak_memory_mb or 0) or None
            return progress

        while not simulation.done:
            if simulation.server.round == simulation.settings.rounds:
                continuation.keep(simulation, folder, with_peak())
            started = time.perf_counter()
            row = simulation.step()
            progress.seconds += time.perf_counter() - started
            if simulation.aggregation_seconds is not None:
                progress.aggregation_seconds.append(simulation.aggregation_seconds)
            log.write(json_line(row))
            log.flush()
            try:
                for observe in observers:
                    observe(row)
            except Pause:
                checkpoint.save(simulation, folder, log, with_peak())
                raise
            if time.monotonic() - last_saved >= simulation.settings.checkpoint_seconds:
                checkpoint.save(simulation, folder, log, with_peak())
                last_saved = time.monotonic()
        with_peak()
        flush_to_disk(log)


@contextmanager
def _pause_on_interrupt() -> Iterator[Observer]:
    """Put Ctrl-C off until the round ends, when the state is whole. A second one doesn't wait."""
    interrupted = threading.Event()

    def postpone(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted.set()

    def pause_if_interrupted(_: Row) -> None:
        if interrupted.is_set():
            raise Pause

    is_ours = threading.current_thread() is threading.main_thread() and (
        signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours:
        signal.signal(signal.SIGINT, postpone)
    try:
        yield pause_if_interrupted
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():  # It came after the last round's observers.
        raise KeyboardInterrupt
