"""Work that imports a user's modules, each time in a process that holds none yet."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

from byzlab.errors import Killed

Result = TypeVar("Result")


def in_new_process(work: Callable[..., Result], *arguments: Any) -> Result:
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(work, *arguments).result()
    except BrokenExecutor as error:
        raise Killed("the process that imported the runs' code died") from error
