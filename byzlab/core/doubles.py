"""Copies of a method that can be run without changing it, wherever it keeps its state."""

import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cache
from types import ModuleType
from typing import IO, Any, Generic, TypeVar

from torch import Tensor

from byzlab.core.randomness import Keys
from byzlab.core.reach import Lent, Place, Reach, attributes_of, is_code
from byzlab.errors import CannotCopy

Value = TypeVar("Value")
Variables = list[dict[str, Any]]  # for each place

_SHARED = Lent, ModuleType, type(threading.Lock()), type(threading.RLock())


class Double(Lent, Generic[Value]):
    """`value`, with its own version of each class attribute, global and closure that it uses.

    As it is first made it is the original. Those that `copy` gives share nothing with that.
    """

    _is_acting = False

    def __init__(self, value: Value) -> None:
        reach = Reach(value)
        self.value, self._places = value, reach.writable_places()
        self.has_users_code = any(not f.__module__.startswith("byzlab.") for f in reach.functions)
        self._variables = [place.read() for place in self._places]
        self._stand_ins: dict[int, Any] | None = _stand_ins(reach)

    @property
    def places(self) -> Sequence[Place]:
        return self._places

    def copy(self, keys: Keys | None = None) -> "Double[Value]":
        """`keys` gives any generators that it holds other draws."""
        if self._stand_ins is None:  # It has acted, and may have gained anything.
            self._stand_ins = _stand_ins(Reach(self.value, self._variables))
        memo = dict(self._stand_ins)
        copied: Double[Value] = object.__new__(Double)
        try:
            copied.value, copied._variables = deepcopy((self.value, self._variables), memo)
        except Exception as error:
            raise CannotCopy(
                f"{self._culprit()} can't be copied ({error}), and trying things on a copy must "
                "leave the real one unchanged: give its class a __deepcopy__, or keep it elsewhere"
            ) from error
        if keys is not None:
            keys.reseed(memo.values())
        copied._places, copied._stand_ins = self._places, None
        copied.has_users_code = self.has_users_code
        return copied

    @contextmanager
    def acting(self) -> Iterator[Value]:
        """Within this, the shared variables are this copy's."""
        if self._is_acting:
            yield self.value
            return
        real, self._is_acting = [place.read() for place in self._places], True
        _write(self._places, self._variables)
        try:
            yield self.value
        finally:
            self._variables, self._stand_ins = [place.read() for place in self._places], None
            _write(self._places, real)
            self._is_acting = False

    def _culprit(self) -> str:
        owners = [v for v in Reach(self.value).objects.values() if not is_code(v)]
        named = [(type(owner).__name__, attributes_of(owner)) for owner in reversed(owners)]
        named += zip((place.label for place in self._places), self._variables, strict=True)
        for label, variables in named:
            for name, value in variables.items():
                try:
                    deepcopy(value, dict(self._stand_ins or {}))
                except Exception:
                    return f"{label}.{name}"
        return type(self.value).__name__


def set_apart(*classes: object) -> Double[Any]:
    """Acting as this keeps what one run writes to these classes' shared variables from another."""
    double, memo = Double(classes), _stand_ins(Reach(classes), keeps_files=True)
    for variables in double._variables:
        for name in variables:
            with suppress(Exception):  # It stays shared, and a run that needs a copy says so.
                variables[name] = deepcopy(variables[name], dict(memo))
    return double


def _write(places: Sequence[Place], variables: Variables) -> None:
    for place, values in zip(places, variables, strict=True):
        place.write(values)


def _stand_ins(reach: Reach, keeps_files: bool = False) -> dict[int, Any]:
    """By id, what takes the place of things that `deepcopy` would fail on."""
    found: dict[int, Any] = {}
    for key, value in reach.objects.items():
        if isinstance(value, Tensor):
            if not value.is_leaf:
                found[key] = value.detach().clone()
        elif isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
            found[key] = value if keeps_files else _nowhere(isinstance(value, io.TextIOBase))
        elif isinstance(value, _SHARED) or is_code(value):
            found[key] = value
    return found


@cache
def _nowhere(is_text: bool) -> IO[Any]:
    """A copy's notes stay out of the real one's log file."""
    return open(os.devnull, "w" if is_text else "wb")  # noqa: PTH123
