"""Independent pieces of work across the CPU's cores, each on one intra-op thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Generic, TypeVar

import torch
from threadpoolctl import threadpool_limits

from byzlab.core.errands import Errands
from byzlab.core.idle_threads import discourage_spinning

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()
_own_cores: int | None = None


class PerThread(Generic[Item]):
    """A value for each thread, made when that thread first asks."""

    def __init__(self, make: Callable[[], Item]) -> None:
        self._make = make
        self._by_thread: dict[int, Item] = {}

    def mine(self) -> Item:
        thread = threading.get_ident()
        if thread not in self._by_thread:
            self._by_thread[thread] = self._make()
        return self._by_thread[thread]


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> list[Result]:
    """`[work(item) for item in items]`, on as many threads as torch has.

    Each piece is single-threaded, so its bits don't depend on the number of cores. On a GPU the
    pieces run in turn, since its kernels are already parallel.
    """
    if device.type != "cpu" or _is_alone():
        return list(map(work, items))
    pool, errands = _workers(), Errands()
    pieces: list[Future[Result]] = []
    try:
        pieces += (pool.submit(errands.context.copy().run, work, item) for item in items)
        return [errands.wait_for(piece) for piece in pieces]
    finally:
        for piece in pieces:
            piece.cancel()
        errands.close()


def kernel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`parallel_map` for work that computes nothing with torch, so that the caller can take part.

    With pieces of under a millisecond, waking threads and waiting for each piece undoes the gain.
    """
    if len(items) < 2 or _is_alone():
        return list(map(work, items))
    results: dict[int, Result] = {}
    positions = iter(range(len(items)))

    def drain() -> None:
        for position in positions:
            results[position] = work(items[position])

    helpers = [_workers().submit(drain) for _ in range(min(_cores(), len(items)) - 1)]
    try:
        drain()
    finally:
        deque(positions, maxlen=0)  # After an error, the helpers stop too.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[position] for position in range(len(items))]


def compute_alone(cores: int) -> None:
    """From now on only the maps above use several cores, so that no result depends on how many."""
    global _own_cores
    _own_cores = cores
    _pool.cache_clear()  # A forked process has none of its threads.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    threadpool_limits(1)
    torch.set_num_threads(1)


def _cores() -> int:
    return _own_cores or torch.get_num_threads()


def _is_alone() -> bool:
    return _cores() == 1 or hasattr(_this_thread, "in_pool")


def _workers() -> ThreadPoolExecutor:
    pool = _pool(_cores())  # First, since the next line starts a thread that uses torch.
    discourage_spinning()
    return pool


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(size, thread_name_prefix="byzlab")
    all_started, intra_op = threading.Barrier(size), torch.get_num_threads()
    # After a fork this remakes torch's own pool, which aborts if two threads do so at once.
    torch.set_num_threads(intra_op)

    def enter(_: int) -> None:
        _this_thread.in_pool = True
        torch.get_num_threads()  # It sets a thread up at its first call, over any earlier count.
        torch.set_num_threads(1)
        all_started.wait()

    list(pool.map(enter, range(size)))
    torch.set_num_threads(intra_op)  # The workers changed the default for threads yet to start.
    return pool


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
