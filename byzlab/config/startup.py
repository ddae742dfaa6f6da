"""What a command may do to its own process, and a library call may not do to its caller's."""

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
    """If so, all the code that runs is in files, where a fresh process would find it too."""
    return _is_command


@contextmanager
def quick_imports() -> Iterator[None]:
    """Modules make no garbage, yet searching them for it is a fifth of the time to import torch."""
    if not (_is_command and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # nor are they searched at exit
        gc.enable()
