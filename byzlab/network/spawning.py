"""Workers that the server starts on its own machine."""

import json
import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import torch

from byzlab.config.composition import Config
from byzlab.errors import InputError


def deal_clients(num_clients: int, count: int, together: Collection[int] = ()) -> list[list[int]]:
    """Each worker's ids. Attackers stay `together`, since they share what their attack learns."""
    order = sorted(range(num_clients), key=lambda client: client not in together)
    first = min(max(len(together), -(-num_clients // count)), num_clients - count + 1)
    rest = np.array_split(order[first:], count - 1) if count > 1 else []
    return [sorted(order[:first]), *(sorted(block.tolist()) for block in rest)]


class LocalWorkers:
    """Each reads its orders from a pipe, and exits when that closes: none outlives its server."""

    def __init__(self, config: Config, blocks: list[list[int]], token: bytes) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // len(blocks))),
        }
        command = [sys.executable, "-P", "-m", "byzlab.worker", "--spawned"]
        self.processes = [
            # In a session of its own, so that Ctrl-C lets the round end.
            subprocess.Popen(
                command, stdin=subprocess.PIPE, env=environment, start_new_session=True
            )
            for _ in blocks
        ]
        for process, ids in zip(self.processes, blocks, strict=True):
            orders = {"config": config, "clients": ids, "token": token.hex()}
            assert process.stdin is not None
            process.stdin.write(json.dumps(orders).encode() + b"\n")
            process.stdin.flush()

    def check(self, is_waiting: bool) -> None:
        """An error in a worker fails the run, as it would in process. A kill does not."""
        codes = [process.poll() for process in self.processes]
        if any(code is not None and (code > 0 or is_waiting) for code in codes):
            raise InputError("a spawned worker has failed: its error, if it had one, is above")

    def close(self) -> None:
        for process in self.processes:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.communicate(timeout=2)  # which closes the pipe
            process.kill()
            process.wait()
