"""A hash of any value in memory, which is the same in every process that holds an equal one."""

import io
import sys
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from logging import Logger
from types import GeneratorType, MethodType
from typing import Any

from byzlab.core.reach import SCALARS, Lent, is_code


def digest_of(value: object) -> str:
    """Code counts by its name, and what can't be pickled, such as an open file, by its type."""
    digest, waiting, visits = sha256(), [value], 0
    places: dict[int, tuple[int, object]] = {}  # The values are kept, so that no id is used twice.
    while waiting:
        if isinstance(item := waiting.pop(), SCALARS):
            digest.update(item if isinstance(item, bytes) else ascii(item).encode())
        elif id(item) in places and not isinstance(item, tuple):
            digest.update(f"as {places[id(item)][0]}".encode())
        else:
            places[id(item)] = (visits := visits + 1), item
            parts = list(_parts(item))
            digest.update(f"{type(item).__name__} of {len(parts)}".encode())
            waiting += parts
        digest.update(b";")
    return digest.hexdigest()


def _parts(value: Any) -> Iterable[Any]:
    torch = sys.modules.get("torch")
    if isinstance(value, Mapping):
        return (part for item in value.items() for part in item)
    if isinstance(value, list | tuple | deque):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(digest_of, value))
    if isinstance(value, Lent | Logger | io.IOBase):
        return ()
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if is_code(value):
        return [getattr(value, "__qualname__", None) or getattr(value, "__name__", None)]
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        return [frame and frame.f_lasti, frame and frame.f_locals]
    if isinstance(value, threading.local):
        return [vars(value)]
    with suppress(Exception):
        if torch is not None and torch.is_tensor(value):
            flat = value.detach().to_dense().cpu().contiguous().reshape(-1)
            return str(value.dtype), tuple(value.shape), flat.view(torch.uint8).numpy().tobytes()
        recipe = value.__reduce_ex__(4)
        return [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]
    return ()
