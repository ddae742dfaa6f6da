"""The most memory that a process holds during one run, of the many that it may play."""

import ctypes
import gc
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch


def watch_peak_memory(device: torch.device) -> Callable[[], float | None]:
    """A function that gives the peak since this call, in MB; None where the system doesn't say."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        return lambda: torch.cuda.max_memory_allocated(device) / 1e6
    gc.collect()  # An earlier run's simulation is held in cycles,
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # and glibc would keep what that frees.
    try:
        Path("/proc/self/clear_refs").write_bytes(b"5")
    except OSError:
        return lambda: None
    return resident_peak


def resident_peak() -> float | None:
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return None if peak is None else int(peak[1]) * 1024 / 1e6
