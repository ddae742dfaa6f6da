"""Keeping OpenMP's idle threads off the cores while byzlab's own threads need them.

After each of torch's operations they spin for milliseconds. GNU's library cuts that to
microseconds while it has more threads than there are cores, as its manual says of GOMP_SPINCOUNT.
So a second team of them is held, asleep, until our threads have had no work for a while.
"""

import threading
import time

import torch

_LINGER = 0.05  # seconds
_SPLIT_BY_TORCH = 1 << 17  # elements

_holder: threading.Thread | None = None
_last_use = 0.0


def discourage_spinning() -> None:
    global _holder, _last_use
    _last_use = time.monotonic()
    if (_holder is None or not _holder.is_alive()) and torch.get_num_threads() > 1:
        _holder = threading.Thread(target=_hold_a_team, name="byzlab-openmp")
        _holder.start()


def _hold_a_team() -> None:
    torch.zeros(_SPLIT_BY_TORCH)  # A team lives as long as the thread that first used it.
    while (left := _last_use + _LINGER - time.monotonic()) > 0:
        time.sleep(left)
