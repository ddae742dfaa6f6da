"""Updates as a researcher's own loop holds them, to and from the one matrix."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.core.layout import Layout
from byzlab.errors import InputError

Parts = dict[Any, Any]  # an update's tensors or arrays, by name or by position

_ARRAYS = Tensor, np.ndarray, np.generic
_STATISTICS = "running_mean", "running_var"
_FORMS = "a matrix, or a list of tensors, of arrays, of state_dicts or of lists of arrays"


def form_of(updates: Any, model: object = None) -> "Form":
    if isinstance(updates, Mapping | str) or not hasattr(updates, "__len__"):
        raise InputError(f"updates must be {_FORMS}, not {type(updates).__name__}")
    if isinstance(updates, _ARRAYS) or not hasattr(updates, "__iter__"):
        return Form()
    if not len(updates):
        raise InputError("there are no updates")
    first = next(iter(updates))
    if np.isscalar(first) or (isinstance(first, Sequence) and all(map(np.isscalar, first))):
        return Form()
    return _Listed(first, model if isinstance(model, nn.Module) else None)


class Form:
    """As it stands, that of a matrix, whose rows are vectors."""

    layout: Layout | None = None

    def stack(self, updates: Any, name: str = "updates") -> tuple[Tensor, dict[str, Tensor]]:
        """The `[n, d]` matrix, and each buffer as `[n, ...]`."""
        try:
            return torch.as_tensor(updates).detach(), {}
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{name} must be {_FORMS}: {error}") from error

    def vector(self, given: Any, name: str, like: Tensor) -> Tensor | None:
        """One more update or model, as a row of the matrix `like`."""
        if given is None:
            return None
        vector = self._flat(given, name).to(like)
        if vector.shape != like.shape[1:]:
            raise InputError(f"{name} must have the shape of one row, not {list(vector.shape)}")
        return vector

    def restore(self, vector: Tensor, buffers: Mapping[str, Tensor]) -> Any:
        return vector

    def restore_each(self, rows: Tensor, buffers: Mapping[str, Tensor]) -> Any:
        return rows

    def _flat(self, given: Any, name: str) -> Tensor:
        return self.stack(given, name)[0]


class _Listed(Form):
    """Each update is a tensor, an array, or a dictionary or list of those."""

    def __init__(self, first: Any, model: nn.Module | None) -> None:
        self._first, self._parts = first, _parts_of(first, "updates[0]")
        is_whole = isinstance(first, _ARRAYS)
        if model is None or is_whole:
            self._sources = {key: key for key in self._parts if _is_weight(key, self._parts)}
        else:
            self._sources = _weights_in(self._parts, model, isinstance(first, Mapping))
        own = (key for key, source in self._sources.items() if key == source)
        self._weights = {str(key): key for key in own}
        self._buffers = {str(key): key for key in self._parts if key not in self._sources}
        if not self._weights:
            raise InputError("an update must hold floating-point weights")
        shapes = {name: torch.Size(self._parts[key].shape) for name, key in self._weights.items()}
        self._layout = Layout.of_shapes(shapes)
        self.layout = None if is_whole else self._layout

    def stack(self, updates: Any, name: str = "updates") -> tuple[Tensor, dict[str, Tensor]]:
        every = [self._checked(update, f"{name}[{at}]") for at, update in enumerate(updates)]
        matrix = self._matrix(every)
        return matrix, {
            name: torch.stack([_tensor(parts[key]).to(matrix.device) for parts in every])
            for name, key in self._buffers.items()
        }

    def restore(self, vector: Tensor, buffers: Mapping[str, Tensor]) -> Any:
        values = self._layout.unflatten(vector) | dict(buffers)
        parts = {
            key: _like(values[str(self._sources.get(key, key))], part)
            for key, part in self._parts.items()
        }
        if isinstance(self._first, Mapping):
            return OrderedDict(parts) if isinstance(self._first, OrderedDict) else parts
        if isinstance(self._first, _ARRAYS):
            return parts[0]
        return tuple(parts.values()) if isinstance(self._first, tuple) else [*parts.values()]

    def restore_each(self, rows: Tensor, buffers: Mapping[str, Tensor]) -> Any:
        return [
            self.restore(row, {name: values[at] for name, values in buffers.items()})
            for at, row in enumerate(rows)
        ]

    def _flat(self, given: Any, name: str) -> Tensor:
        if isinstance(given, _ARRAYS) and given.shape == (self._layout.size,):
            return _tensor(given)
        return self._matrix([self._checked(given, name)])[0]

    def _matrix(self, every: Sequence[Parts]) -> Tensor:
        first = [_tensor(self._parts[key]) for key in self._weights.values()]
        dtype = reduce(torch.promote_types, (tensor.dtype for tensor in first), torch.float32)
        matrix = first[0].new_empty((len(every), self._layout.size), dtype=dtype)
        for name, columns in self._layout.unflatten(matrix).items():
            for row, parts in zip(columns, every, strict=True):
                row.copy_(_tensor(parts[self._weights[name]]))
        return matrix

    def _checked(self, update: Any, name: str) -> Parts:
        parts = _parts_of(update, name)
        for key in sorted(parts.keys() ^ self._parts.keys(), key=str):
            has = "has" if key in parts else "lacks"
            raise InputError(f"{name} {has} the entry {key!r}, unlike the first update")
        for key, part in parts.items():
            if (shape := tuple(part.shape)) != (wanted := tuple(self._parts[key].shape)):
                where = name if isinstance(update, _ARRAYS) else f"{name}[{key!r}]"
                raise InputError(f"{where} has the shape {list(shape)}, not {list(wanted)}")
        return parts


def _parts_of(update: Any, name: str) -> Parts:
    if isinstance(update, _ARRAYS):
        return {0: update}
    if not isinstance(update, Mapping | list | tuple):
        raise InputError(f"updates must be {_FORMS}, but {name} is a {type(update).__name__}")
    parts = dict(update.items() if isinstance(update, Mapping) else enumerate(update))
    for key, part in parts.items():
        if not isinstance(part, _ARRAYS) or getattr(part.dtype, "kind", "f") not in "fiub":
            hint = "; sample counts go in sizes=" if isinstance(update, tuple) else ""
            kind = type(part).__name__
            raise InputError(f"{name}[{key!r}] must be a tensor or an array, not a {kind}{hint}")
    return parts


def _is_weight(key: Any, parts: Parts) -> bool:
    """With no model to ask, the buffers are the integers and BatchNorm's statistics."""
    if not _is_float(parts[key]):
        return False
    if isinstance(key, str):
        return key.rpartition(".")[2] not in _STATISTICS
    # In a list, the statistics are the two vectors before the counter of batches.
    for counter in (key + 1, key + 2):
        if counter >= 2 and counter in parts and not _is_float(parts[counter]):
            mean, variance, count = (parts[counter - back] for back in (2, 1, 0))
            return not (mean.ndim == 1 and mean.shape == variance.shape and count.ndim == 0)
    return True


def _weights_in(parts: Parts, model: nn.Module, is_named: bool) -> dict[Any, Any]:
    """The keys of its trainable parameters, each with the first key that it is tied to."""
    saved = model.state_dict(keep_vars=True)
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
    if is_named:
        keys = {name: name for name in parts}
    else:
        listings = [saved, dict(model.named_parameters()), trainable]
        names = next((listing for listing in listings if len(listing) == len(parts)), None)
        if names is None:
            raise InputError(
                f"an update has {len(parts)} tensors, but the model has {len(saved)} in its "
                f"state_dict, and {len(trainable)} trainable ones"
            )
        keys = dict(zip(names, parts, strict=True))
    if missing := trainable.keys() - keys.keys():
        raise InputError(f"the updates lack the model's parameter {min(missing)!r}")
    first = {id(parameter): keys[name] for name, parameter in trainable.items()}
    return {keys[n]: first[id(t)] for n, t in saved.items() if n in keys and id(t) in first}


def _is_float(part: Any) -> bool:
    return part.is_floating_point() if isinstance(part, Tensor) else part.dtype.kind == "f"


def _tensor(part: Any) -> Tensor:
    # Flower's arrays are read-only, which torch warns of.
    return part.detach() if isinstance(part, Tensor) else torch.from_numpy(np.array(part))


def _like(value: Tensor, part: Any) -> Any:
    if isinstance(part, Tensor):
        return value.to(part, copy=True)
    return value.cpu().numpy().astype(part.dtype)
