"""A state as a value: it shares nothing with the run that it was taken from, or is loaded into."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from torch import Tensor

from byzlab.core.doubles import Double

State = dict[str, Any]

_is_copying = ContextVar("is_copying", default=True)


def snapshot(gather: Callable[[], Mapping[str, Any]]) -> State:
    """A copy of what `gather` gives. Snapshots that it takes on the way are copied only here."""
    with without_copying():
        state = dict(gather())
    return _copied(state, {}) if _is_copying.get() else state


@contextmanager
def without_copying() -> Iterator[None]:
    """For a state that is written out at once, or that nothing else holds."""
    token = _is_copying.set(False)
    try:
        yield
    finally:
        _is_copying.reset(token)


def _copied(value: Any, arrays: dict[int, Any]) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Tensor | np.ndarray):
        if id(value) not in arrays:
            arrays[id(value)] = (
                value.detach().clone() if isinstance(value, Tensor) else value.copy()
            )
        return arrays[id(value)]
    if type(value) is dict:
        return {key: _copied(item, arrays) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copied(item, arrays) for item in value)
    if type(value) is deque:
        return deque((_copied(item, arrays) for item in value), value.maxlen)
    return Double(value).copy().value
