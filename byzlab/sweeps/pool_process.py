"""One of the pool's processes: it runs the cells that it is sent, and says how each is going."""

import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from byzlab.core.threads import compute_alone
from byzlab.runs.runner import Pause
from byzlab.runs.simulation import Row
from byzlab.sweeps.cells import run_cell

GO, STOP = "go", "stop"

_SECONDS_BETWEEN_NEWS = 0.25


def serve(sweep: Connection, inherited: Sequence[Connection], cores: int, log_level: int) -> None:
    """`inherited` are the sweep's own ends of its pipes, which would hide its death from us."""
    for connection in inherited:
        connection.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C comes from the sweep, between rounds.
    # Fresh streams, since the progress bar's thread may have held the old ones' locks at the fork.
    sys.stdout, sys.stderr = (os.fdopen(fd, "w", buffering=1, closefd=False) for fd in (1, 2))
    logging.getLogger().handlers = [_ToSweep(sweep)]
    logging.getLogger("byzlab").setLevel(log_level)
    compute_alone(cores)
    last_news = time.monotonic()

    def announce(folder: Path, needed: float) -> None:
        sweep.send(("ready", folder, needed))
        if sweep.recv() != GO:
            raise Pause

    def observe(row: Row) -> None:
        nonlocal last_news
        if sweep.poll():  # It has asked for a stop, or has died.
            raise Pause
        if time.monotonic() - last_news > _SECONDS_BETWEEN_NEWS:
            sweep.send(("round", row["round"]))
            last_news = time.monotonic()

    with suppress(Pause, EOFError, ConnectionError):
        while (config := sweep.recv()) != STOP:
            loaded = set(sys.modules)
            ending = run_cell(config, [observe], announce)
            sweep.send(("ended", ending, _libraries_since(loaded)))


def _libraries_since(loaded: set[str]) -> list[str]:
    new = {name: module for name, module in list(sys.modules.items()) if name not in loaded}
    files = {
        name: str(getattr(module, "__dict__", {}).get("__file__")) for name, module in new.items()
    }
    return [name for name in new if name.startswith("byzlab.") or "-packages" in files[name]]


class _ToSweep(logging.Handler):
    def __init__(self, sweep: Connection) -> None:
        super().__init__()
        self._sweep = sweep

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(ConnectionError):
            self._sweep.send(("log", record.name, record.levelno, self.format(record)))
