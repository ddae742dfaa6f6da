"""Calls that a pool's threads hand back to the thread that waits for them.

Some objects, such as a SQLite connection, work only on the thread that made them.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

_errands: ContextVar["Errands | None"] = ContextVar("errands", default=None)


def on_waiting_thread(call: Callable[[], Result]) -> Result:
    """`call()`, on the thread that shared this work out; or here, if none did."""
    errands = _errands.get()
    return call() if errands is None else errands.ask(call)


class Errands:
    """The thread that makes it runs the pieces' errands, in `wait_for`, until it `close`s it."""

    def __init__(self) -> None:
        self.context = copy_context()  # Each piece of work runs in a copy of it.
        self.context.run(_errands.set, self)
        self._asked: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._lock, self._is_open = threading.Lock(), True
        self._answer: Future[Any] | None = None  # the one being worked on

    def ask(self, call: Callable[[], Result]) -> Result:
        answer: Future[Result] = Future()
        with self._lock:
            if self._is_open:
                self._asked.put((call, answer))
            else:
                answer.cancel()
        return answer.result()

    def wait_for(self, piece: Future[Result]) -> Result:
        if not piece.done():
            piece.add_done_callback(lambda _: self._asked.put(None))
            for call, answer in iter(self._asked.get, None):
                self._answer = answer
                try:
                    answer.set_result(call())
                except Exception as error:
                    answer.set_exception(error)
        return piece.result()

    def close(self) -> None:
        """After an error or Ctrl-C, pieces that still run must not wait for ever."""
        with self._lock:
            self._is_open = False
        if self._answer is not None:
            self._answer.cancel()
        while not self._asked.empty():
            if errand := self._asked.get():
                errand[1].cancel()
