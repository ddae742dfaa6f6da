"""Timing contenders in turn, so that a machine's drift falls on all of them alike."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping

import numpy as np
import torch

_SECONDS_PER_TURN = 0.5
_SETTLING = 0.1  # seconds, after which the last contender's threads are idle


def median_seconds(contenders: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """Each contender's median time. A first call warms it up, and doesn't count."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for work in contenders.values():
        _seconds(work)
    for _ in range(turns):
        for name, work in contenders.items():
            time.sleep(_SETTLING)
            turn = [_seconds(work)]
            while sum(turn) < _SECONDS_PER_TURN:
                turn.append(_seconds(work))
            times[name].append(statistics.median(turn))
    return {name: statistics.median(values) for name, values in times.items()}


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def describe_machine(device: str) -> str:
    gpu = f", {torch.cuda.get_device_name()}" if device != "cpu" else ""
    return (
        f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()}), "
        f"{torch.get_num_threads()} threads of {os.cpu_count()} cores{gpu}; "
        f"torch {torch.__version__}, NumPy {np.__version__}; load {os.getloadavg()[0]:.1f}"
    )
