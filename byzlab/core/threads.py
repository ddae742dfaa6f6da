"""Independent pieces of work across the CPU's cores, each on one intra-op thread."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> list[Result]:
    """`[work(item) for item in items]`, on as many threads as torch has.

    Each piece is single-threaded, so its bits don't depend on the number of cores. On a GPU the
    pieces run in turn, since its kernels are already parallel.
    """
    if device.type != "cpu" or torch.get_num_threads() == 1 or hasattr(_this_thread, "in_pool"):
        return [work(item) for item in items]
    return list(_pool(torch.get_num_threads()).map(work, items))


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(size, thread_name_prefix="byzlab")
    all_started = threading.Barrier(size)

    def enter(_: int) -> None:
        _this_thread.in_pool = True
        torch.get_num_threads()  # torch sets a thread up at its first call, over any earlier count
        torch.set_num_threads(1)
        all_started.wait()

    list(pool.map(enter, range(size)))
    torch.set_num_threads(size)  # The workers also changed the default for threads yet to start.
    return pool
