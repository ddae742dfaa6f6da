"""Nested state in a NumPy `.npz` file: JSON for the structure, arrays for the rest, no pickle."""

import json
import zipfile
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from byzlab.errors import Damaged, InputError

FORMAT_VERSION = 1

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def archive_bytes(state: Any) -> int:
    """The size of its arrays."""
    arrays: dict[str, np.ndarray] = {}
    _encode(state, arrays, "state")
    return sum(array.nbytes for array in arrays.values())


def write_archive(file: IO[bytes], state: Any) -> None:
    arrays: dict[str, Any] = {}
    structure = {"format_version": FORMAT_VERSION, "state": _encode(state, arrays, "state")}
    np.savez(file, structure=np.frombuffer(json.dumps(structure).encode(), np.uint8), **arrays)


def read_archive(file: Path | IO[bytes]) -> Any:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            structure = json.loads(arrays["structure"].tobytes())
            if structure["format_version"] > FORMAT_VERSION:
                raise InputError(f"{file} was written by a newer byzlab")
            return _decode(structure["state"], arrays)
    except InputError:
        raise
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, RecursionError) as error:
        raise Damaged(file, str(error)) from error


def _encode(value: Any, arrays: dict[str, Any], path: str) -> Any:
    def stored(array: np.ndarray) -> str:
        arrays[name := f"array_{len(arrays)}"] = array
        return name

    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays, path) for item in items]

    if isinstance(value, torch.Tensor):
        return {"tensor": stored(value.detach().cpu().numpy()), "device": str(value.device)}
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return {"array": stored(np.asarray(value)), "scalar": isinstance(value, np.generic)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        values = [_encode(item, arrays, f"{path}[{key!r}]") for key, item in value.items()]
        return {"keys": each(value), "values": values}
    if isinstance(value, deque):
        return {"deque": each(value), "maxlen": value.maxlen}
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {name: each(value)}
    raise InputError(f"{path} is a {type(value).__name__}, which a checkpoint can't hold")


def _decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    def each(items: list[Any]) -> list[Any]:
        return [_decode(item, arrays) for item in items]

    match node:
        case {"tensor": name, "device": device}:
            return torch.tensor(arrays[name], device=device)
        case {"array": name, "scalar": is_scalar}:
            return arrays[name][()] if is_scalar else arrays[name]
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"deque": items, "maxlen": maxlen}:
            return deque(each(items), maxlen)
        case dict():
            ((name, items),) = node.items()
            return _COLLECTIONS[name](each(items))
    return node
