"""A message as frames: a prefix, a JSON header, and raw arrays. Nothing is ever unpickled."""

import dataclasses
import json
import logging
import math
import struct
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from byzlab.core.layout import saved_tensors
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.protocol.messages import Message

logger = logging.getLogger(__name__)

FRAME_BYTES = 1 << 20  # gRPC refuses a frame above 4 MiB.
PREFIX = struct.Struct("<4sQQ")  # the format, the request's serial number, the header's length
_FORMAT = b"byz1"
_SPARE_BYTES = 1 << 20


class Malformed(Exception):
    """The frames are no message, or one that is larger than it can need to be."""


@dataclasses.dataclass(frozen=True)
class Limits:
    header_bytes: int
    array_bytes: int
    device: torch.device

    @classmethod
    def of(cls, workload: Workload, clients: int) -> Self:
        """Room for a model of 64-bit numbers for each of these clients, and a little more."""
        tensors = saved_tensors(workload.model).values()
        each = 8 * (sum(tensor.numel() for tensor in tensors) + workload.payload_size) + 1024
        header = (1024 + 256 * len(tensors)) * workload.data.num_clients
        return cls(_SPARE_BYTES + header, _SPARE_BYTES + each * clients, workload.device)


class _Array(BaseModel):
    dtype: Literal["|b1", "|u1", "|i1", "<i2", "<i4", "<i8", "<u8", "<f2", "<f4", "<f8"]
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**40)]], Field(max_length=16)]
    is_tensor: bool


class _Header(BaseModel):
    kind: str
    arrays: list[_Array]
    fields: dict[str, Any]


def encode(serial: int, message: Message | None) -> list[bytes | memoryview]:
    """The message's parts, with the arrays not copied. None says only that there is no reply."""
    if message is None:
        return [PREFIX.pack(_FORMAT, serial, 0)]
    found: dict[int, tuple[int, Any]] = {}
    fields = _plain(message, found)
    values = [value for _, value in found.values()]
    arrays = [v.detach().cpu().numpy() if torch.is_tensor(v) else v for v in values]
    described = [
        {"dtype": array.dtype.str, "shape": array.shape, "is_tensor": torch.is_tensor(value)}
        for array, value in zip(arrays, values, strict=True)
    ]
    header = json.dumps({"kind": _name(type(message)), "arrays": described, "fields": fields})
    raw = [_bytes_of(np.ascontiguousarray(array)) for array in arrays]
    return [PREFIX.pack(_FORMAT, serial, len(header)), header.encode(), *raw]


def frames(parts: list[bytes | memoryview]) -> Iterator[bytes]:
    for part in parts:
        for start in range(0, len(part), FRAME_BYTES):
            yield bytes(part[start : start + FRAME_BYTES])


def decode(prefix: bytes, rest: Iterator[bytes], limits: Limits) -> tuple[int, Message | None]:
    """The serial number and the message that begins with this frame; None if of an unknown kind."""
    if len(prefix) != PREFIX.size or not prefix.startswith(_FORMAT):
        raise Malformed("it doesn't begin as a message does")
    _, serial, length = PREFIX.unpack(prefix)
    if length == 0:
        return serial, None
    if length > limits.header_bytes:
        raise Malformed(f"its header of {length} bytes exceeds {limits.header_bytes}")
    text = bytearray(length)
    _fill(memoryview(text), rest)
    try:
        header = _Header.model_validate(json.loads(text))
        size = sum(math.prod(a.shape) * np.dtype(a.dtype).itemsize for a in header.arrays)
        if size > limits.array_bytes:
            raise Malformed(f"its arrays exceed {limits.array_bytes} bytes")
        arrays = [_read(array, rest, limits.device) for array in header.arrays]
        if (kind := _kinds(Message).get(header.kind)) is None:
            logger.warning("ignored a message of the unknown kind %r", header.kind[:80])
            return serial, None
        return serial, _adapter(kind).validate_python(_with_arrays(header.fields, arrays))
    except ValidationError as error:
        first = error.errors()[0]
        raise Malformed(f"{first['loc']!r:.80}: {first['msg']}") from None
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        raise Malformed(f"its header is broken ({type(error).__name__})") from None


def _plain(value: Any, found: dict[int, tuple[int, Any]]) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):  # One that many clients share is sent once.
        return {"$array": found.setdefault(id(value), (len(found), value))[0]}
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item, found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, found) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise InputError(f"a message can't carry a {type(value).__name__} over the network")


def _with_arrays(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, dict):
        if "$array" in value:
            return arrays[value["$array"]]
        return {key: _with_arrays(item, arrays) for key, item in value.items()}
    return [_with_arrays(item, arrays) for item in value] if isinstance(value, list) else value


def _read(described: _Array, rest: Iterator[bytes], device: torch.device) -> Any:
    array = np.empty(described.shape, described.dtype)
    _fill(_bytes_of(array), rest)
    # Copied, since BLAS can round differently on memory that torch didn't align.
    return torch.tensor(array, device=device) if described.is_tensor else array


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _fill(buffer: memoryview, rest: Iterator[bytes]) -> None:
    while len(buffer):
        frame = next(rest, b"")
        if not 0 < len(frame) <= len(buffer):
            raise Malformed("its frames don't add up to the length that it declared")
        buffer[: len(frame)], buffer = frame, buffer[len(frame) :]


def _name(kind: type) -> str:
    """Not by module, which differs between releases, and between a script and its workers."""
    return ("byzlab." if kind.__module__.startswith("byzlab.") else "") + kind.__qualname__


def _kinds(base: type[object]) -> dict[str, type]:
    """Those that this process has defined. A name from the network never causes an import."""
    kinds = {_name(base): base}
    for subclass in base.__subclasses__():
        kinds |= _kinds(subclass)
    return kinds


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
