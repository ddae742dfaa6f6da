"""Checkpointing what a part has come to keep outside `self.state`."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, cast

import numpy as np
import torch

from byzlab.core.digests import digest_of
from byzlab.core.reach import Place, Reach, is_machinery, names_of, unwrapped
from byzlab.core.state import Stateful

_SETTING_UP = "__init__", "init_stateChange", "_open_round"


@dataclass
class Lost:
    """In a state, a variable that has changed, and that memory can hold but no checkpoint."""

    name: str
    value: Any


class Attributes:
    """The variables of these objects and places that are no longer as they were at first."""

    def __init__(self, parts: Sequence[object], shared: Sequence[Place] = ()) -> None:
        self._parts, self._shared = parts, shared
        self._first = [
            {name: digest_of(value) for name, value in place.read().items()}
            for place in self._places()
        ]

    def state_dict(self) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        for key, place, first in zip(self._keys(), self._places(), self._first, strict=True):
            for name, value in place.read().items():
                if digest_of(value) != first.get(name):
                    kept = value if _is_plain(value) else Lost(f"{place.label}.{name}", value)
                    changes.setdefault("values", {})[key, name] = kept
        return changes

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        places = dict(zip(self._keys(), self._places(), strict=True))
        for (key, name), value in state.get("values", {}).items():
            if key in places:  # An edit may have removed it.
                value = value.value if isinstance(value, Lost) else value
                places[key].write(places[key].read() | {name: value})

    def _places(self) -> list[Place]:
        own = (
            Place(
                type(part).__name__, vars(part), set(vars(part)), _managed(cast(type, type(part)))
            )
            for part in self._parts
        )
        return [*own, *self._shared]

    def _keys(self) -> list[str]:
        labels = [place.label for place in self._places()]
        return [f"{label} {labels[:at].count(label)}" for at, label in enumerate(labels)]


def own_parts(reach: Reach, *others: object) -> list[object]:
    """The methods within reach, and those of `others`, whose attributes byzlab doesn't manage."""
    parts = [*(part for part in reach.objects.values() if isinstance(part, Stateful)), *others]
    return [part for part in parts if not is_machinery(type(part).__module__)]


def lost_in(state: object) -> Iterator[str]:
    if isinstance(state, Lost):
        yield state.name
    elif isinstance(state, dict | list):
        for part in state.values() if isinstance(state, dict) else state:
            yield from lost_in(part)


@cache
def _managed(cls: type) -> frozenset[str]:
    """The attributes that a `state_dict` or byzlab's own base classes look after."""
    names = set(getattr(cls, "caches", ()))
    for base in cls.__mro__:
        is_ours = is_machinery(base.__module__)
        names.update(vars(base).get("__annotations__", ()) if is_ours else ())
        for name, member in vars(base).items():
            is_keeper = name == "state_dict" or (is_ours and name in _SETTING_UP)
            if is_keeper and isinstance(method := unwrapped(member), FunctionType):
                names |= names_of(method.__code__)
    return frozenset(names)


def _is_plain(value: Any) -> bool:
    """Whether it comes back from an archive as it went in."""
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple, set, frozenset, deque):
        return all(map(_is_plain, value))
    if type(value) is torch.Tensor:
        return not (value.requires_grad or value.is_sparse or value.dtype == torch.bfloat16)
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    return value is None or type(value) in (bool, int, float, str)
