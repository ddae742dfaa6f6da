"""Counting the times that the host waits for the device, be it a GPU or the stand-in."""

import inspect
import warnings
from collections import Counter
from pathlib import Path

import torch

WAIT = "called a synchronizing CUDA operation"  # torch's words

_PASSED_OVER = (
    str(Path(torch.__file__).parent),
    str(Path(__file__).with_name("stand_in.py")),
    __file__,
)


def waits_in(work):
    """How often `work()` waits, by the file and line that does."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return Counter(f"{w.filename}:{w.lineno}" for w in caught if WAIT in str(w.message))


def caller():
    """The file and line that called torch."""
    frame = inspect.currentframe()
    while frame.f_code.co_filename.startswith(_PASSED_OVER):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
