"""Workers that the server starts on its own machine."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from byzlab.config.composition import Config
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

_MOST_RESTARTS = 5  # of one worker


def deal_clients(num_clients: int, count: int, together: Collection[int] = ()) -> list[list[int]]:
    """Each worker's ids. Attackers stay `together`, since they share what their attack learns."""
    order = sorted(range(num_clients), key=lambda client: client not in together)
    first = min(max(len(together), -(-num_clients // count)), num_clients - count + 1)
    rest = np.array_split(order[first:], count - 1) if count > 1 else []
    return [sorted(order[:first]), *(sorted(block.tolist()) for block in rest)]


class LocalWorkers:
    """Each reads its orders from a pipe, and exits when that closes: none outlives its server."""

    def __init__(self, config: Config, blocks: list[list[int]], token: bytes) -> None:
        self._orders: list[dict[str, Any]] = [
            {"config": config, "clients": ids, "token": token.hex()} for ids in blocks
        ]
        self._deaths = [0] * len(blocks)
        self.processes = [self._start() for _ in blocks]
        for process, orders in zip(self.processes, self._orders, strict=True):
            _send(process, orders)

    def revive(self) -> list[list[int]]:
        """Start the workers that were killed again, and return their clients.

        An error in a worker fails the run, as it would in process.
        """
        revived = []
        for at, process in enumerate(self.processes):
            if (code := process.poll()) is None:
                continue
            self._deaths[at] += 1
            if code > 0:
                raise InputError("a spawned worker has failed: its error, if it had one, is above")
            if self._deaths[at] > _MOST_RESTARTS:
                raise InputError(
                    f"a spawned worker has died {self._deaths[at]} times, last by signal {-code}: "
                    "it may lack memory. The same command resumes the run"
                )
            logger.warning("a spawned worker died by signal %d, and is started again", -code)
            self.processes[at] = self._start()
            _send(self.processes[at], self._orders[at])
            revived.append(self._orders[at]["clients"])
        return revived

    def _start(self) -> subprocess.Popen[bytes]:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // len(self._orders))),
        }
        command = [sys.executable, "-P", "-m", "byzlab.worker", "--spawned"]
        # In a session of its own, so that Ctrl-C lets the round end.
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, env=environment, start_new_session=True
        )

    def close(self) -> None:
        for process in self.processes:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.communicate(timeout=2)  # which closes the pipe
            process.kill()
            process.wait()


def _send(process: subprocess.Popen[bytes], orders: dict[str, Any]) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # It has died already, which `revive` will find.
        process.stdin.write(json.dumps(orders).encode() + b"\n")
        process.stdin.flush()
