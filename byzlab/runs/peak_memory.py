"""The most memory that a process holds during one run, of the many that it may play."""

import ctypes
import gc
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

_LEFTOVER_MB = 16
_tidy_mb = 0.0  # what the process held when it was last tidied


def watch_peak_memory(device: torch.device) -> Callable[[], float | None]:
    """A function that gives the peak since this call, in MB; None where the system doesn't say."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        return lambda: torch.cuda.max_memory_allocated(device) / 1e6
    try:
        _free_leftovers()
        Path("/proc/self/clear_refs").write_bytes(b"5")
    except OSError:
        return lambda: None
    return resident_peak


def resident_peak() -> float | None:
    return _status("VmHWM")


def _free_leftovers() -> None:
    """Only when there may be some, since a collection takes longer than a small run."""
    global _tidy_mb
    if abs((_status("VmRSS") or 0) - _tidy_mb) > _LEFTOVER_MB:
        gc.collect()  # An earlier run's simulation is held in cycles,
        with suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)  # and glibc would keep what that frees.
        _tidy_mb = _status("VmRSS") or 0


def _status(field: str) -> float | None:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return None if found is None else int(found[1]) * 1024 / 1e6
