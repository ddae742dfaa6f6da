"""Process-wide changes, which the command line may make but a library call must not."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_is_command = False


def own_the_process() -> None:
    global _is_command
    _is_command = True


def write_utf8() -> None:
    """Redirected output is in the system's code page on Windows, which lacks a table's marks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def is_command() -> bool:
    """Whether this is the command line, so all code is in files that a new process can import."""
    return _is_command


@contextmanager
def quick_imports() -> Iterator[None]:
    """Pause garbage collection, which would take a fifth of the time to import torch."""
    if not (_is_command and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # so that the collection at exit skips the modules too
        gc.enable()
