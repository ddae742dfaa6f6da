"""The default launcher: worker processes on this machine, as many as its cores and memory allow.

They are forked once the imports, the source hashes and the data are in memory, and so share those.
"""

import gc
import logging
import multiprocessing
import re
import signal
import sys
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

from byzlab.config.components import call
from byzlab.config.ranges import PositiveCount
from byzlab.config.settings import Settings
from byzlab.config.startup import is_command
from byzlab.data.limits import host_memory
from byzlab.runs.workloads import load_data
from byzlab.store.identity import identify
from byzlab.store.sources import is_all_shipped
from byzlab.sweeps import pool_process
from byzlab.sweeps.cell_results import CellResult
from byzlab.sweeps.cells import record_kill, run_in_turn
from byzlab.sweeps.events import Events

logger = logging.getLogger(__name__)

_USABLE_SHARE = 0.8  # of the memory
_WORKER_BYTES = 0.6e9
_SIGKILL = 9  # Windows has no such name.

# Modules that workers had to import. Kept between pools, since an audit or board starts dozens.
_LATE_IMPORTS: list[str] = []


def run_in_pool(events: Events, n_jobs: PositiveCount | None = None) -> None:
    configs = [cell.config for cell in events.cells.values()]
    is_on_cpu = all(config["device"] == "cpu" for config in configs)
    can_fork = sys.platform == "linux" and is_on_cpu and not torch.cuda.is_initialized()
    # gRPC starts its own processes, and can't be used after a fork.
    has_servers = any(config["transport"].get("name") == "grpc" for config in configs)
    is_shared = is_on_cpu or n_jobs is not None
    if has_servers or not is_shared or not (can_fork or is_command()):
        if n_jobs is not None:
            logger.warning("hydra.launcher.n_jobs has no effect: these cells must run in turn")
        return run_in_turn(events)

    memory = _USABLE_SHARE * (host_memory() or float("inf"))
    cores = torch.get_num_threads()
    size = min(n_jobs or max(1, int(min(cores, memory / _WORKER_BYTES))), len(configs))
    if can_fork:
        with suppress(Exception):  # The cell will report it.
            load_data(call(Settings, configs[0], ""), torch.device("cpu"))
        identify(configs[0])
    # If the user sets n_jobs, cells don't wait for memory.
    room = memory if n_jobs is None else float("inf")
    _Pool(events, _context(can_fork), size, max(1, cores // size), room).run()


def _context(can_fork: bool) -> Any:
    if can_fork or sys.platform == "win32":
        return multiprocessing.get_context("fork" if can_fork else "spawn")
    multiprocessing.set_forkserver_preload([pool_process.__name__])
    return multiprocessing.get_context("forkserver")


@dataclass
class _Worker:
    process: BaseProcess
    pipe: Connection
    number: int  # of its cell
    folder: Path | None = None  # known once the cell is assembled
    needed: float = 0.0
    is_admitted: bool = False
    had_company: bool = False

    def tell(self, message: object) -> None:
        with suppress(ConnectionError):  # Its death is noticed when it is next listened to.
            self.pipe.send(message)


class _Pool:
    def __init__(
        self, events: Events, context: Any, size: int, cores_each: int, memory: float
    ) -> None:
        self._cells, self._events, self._context = events.cells, events, context
        self._size, self._cores_each, self._memory = size, cores_each, memory
        self._waiting = deque(events.cells)
        self._busy: list[_Worker] = []
        self._dismissed: list[BaseProcess] = []
        self._oom_kills = _oom_kills()

    def run(self) -> None:
        try:
            try:
                self._serve()
            except KeyboardInterrupt:  # Workers checkpoint, unless Ctrl-C comes again.
                self._wind_down()
                raise
        finally:
            for each in self._busy:
                each.process.kill()
            for process in (*self._dismissed, *(each.process for each in self._busy)):
                process.join()

    def _serve(self) -> None:
        while self._waiting or self._busy:
            while self._waiting and len(self._busy) < self._size:
                self._hire()
            self._admit()
            for each in self._speaking():
                if (message := _next_message(each)) is None:
                    self._bury(each)
                else:
                    self._hear(each, *message)

    def _wind_down(self) -> None:
        self._waiting.clear()
        for each in self._busy:
            each.tell(pool_process.STOP)
        while self._busy:
            for each in self._speaking():
                if (message := _next_message(each)) is None:
                    self._dismiss(each)
                elif message[0] != "ready":
                    self._hear(each, *message)

    def _speaking(self) -> list[_Worker]:
        # A process that a cell started may hold a dead worker's pipe open, so deaths are polled.
        ready = wait([each.pipe for each in self._busy], timeout=1)
        return [each for each in self._busy if each.pipe in ready or not each.process.is_alive()]

    def _hire(self) -> None:
        ours, theirs = self._context.Pipe()
        is_forked = self._context.get_start_method() == "fork"
        for name in _LATE_IMPORTS if is_forked else ():
            with suppress(Exception):
                import_module(name)
        _LATE_IMPORTS.clear()
        inherited = [ours, *(each.pipe for each in self._busy)] if is_forked else []
        level = logging.getLogger("byzlab").getEffectiveLevel()
        arguments = theirs, inherited, self._cores_each, level
        process = self._context.Process(target=pool_process.serve, args=arguments)
        was_frozen = gc.get_freeze_count()
        gc.freeze()  # or the worker's collections would copy every page that holds an object
        try:
            process.start()
        finally:
            if not was_frozen:
                gc.unfreeze()
        theirs.close()
        self._assign(process, ours)

    def _assign(self, process: BaseProcess, pipe: Connection) -> None:
        self._busy.append(hired := _Worker(process, pipe, self._waiting.popleft()))
        hired.tell(self._cells[hired.number].config)

    def _admit(self) -> None:
        """Let assembled cells start, in order, while their estimates fit."""
        for each in self._busy:
            if each.folder is not None and not each.is_admitted:
                running = [other for other in self._busy if other.is_admitted]
                if running and sum(w.needed for w in (each, *running)) > self._memory:
                    break
                self._events.started(each.number, each.folder)
                each.is_admitted = True
                each.tell(pool_process.GO)
        for each in self._busy:
            each.had_company |= len(self._busy) > 1

    def _hear(self, each: _Worker, kind: str, *news: Any) -> None:
        if kind == "ready":
            each.folder, each.needed = news
        elif kind == "round":
            self._events.round_ended(*news)
        elif kind == "log":
            logging.getLogger(news[0]).log(news[1], "%s", news[2])
        else:
            self._end(each, *news)

    def _end(self, each: _Worker, ending: CellResult, libraries: list[str]) -> None:
        # A user's code may have left state behind, so its worker is not reused.
        is_clean = is_all_shipped(self._cells[each.number].config)
        if is_clean and self._waiting and len(self._busy) <= self._size:
            self._busy.remove(each)
            self._assign(each.process, each.pipe)
        else:
            self._dismiss(each)
        self._events.ended(each.number, ending)
        _LATE_IMPORTS.extend(libraries)

    def _dismiss(self, each: _Worker) -> None:
        each.tell(pool_process.STOP)
        each.pipe.close()
        self._busy.remove(each)
        self._dismissed = [p for p in (*self._dismissed, each.process) if p.is_alive()]

    def _bury(self, each: _Worker) -> None:
        each.process.join()
        self._dismiss(each)
        status = each.process.exitcode or 0
        was_short = status == -_SIGKILL and _oom_kills() > self._oom_kills
        self._oom_kills += was_short
        if was_short and each.had_company:
            self._size = max(1, self._size // 2)
            self._waiting.append(each.number)
            logger.warning("the memory ran out: going on with %d at a time", self._size)
        else:
            how = "ran out of memory" if was_short else _cause(status)
            config = self._cells[each.number].config
            self._events.ended(each.number, record_kill(config, each.folder, how))


def _next_message(each: _Worker) -> tuple[Any, ...] | None:
    """None from a dead worker."""
    try:
        return each.pipe.recv() if each.pipe.poll() else None
    except (EOFError, OSError):
        return None


def _cause(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as it is for lack of memory" * (status == -_SIGKILL)
    names = {int(known): known.name for known in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"


def _oom_kills() -> int:
    """How many processes Linux has killed for lack of memory."""
    counters = Path("/proc/vmstat")
    found = counters.exists() and re.search(r"^oom_kill (\d+)", counters.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0
