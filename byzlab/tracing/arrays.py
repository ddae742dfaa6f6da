"""A NumPy array that autograd can see through."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .operations import FUNCTIONS, METHODS, UFUNCS, Operation

_UNSUPPORTED = TypeError, ValueError, RuntimeError, IndexError


class Traced(np.ndarray):
    """It shares its memory with `tensor`, and the functions in `operations` work on that.

    Any other function gives what it would for a plain array, and no gradient passes through it.
    """

    tensor: Tensor | None = None  # None: NumPy made it, and it is a constant

    @staticmethod
    def of(tensor: Tensor) -> Any:
        with torch.DisableTorchFunction():
            array = tensor.detach().numpy()
        if array.dtype.kind != "f":
            return array
        traced = array.view(Traced)
        traced.tensor = tensor
        return traced

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **given: Any) -> Any:
        operation = UFUNCS.get(ufunc.__name__) if method == "__call__" else None

        def on_tensors(*operands: Any, out: Any = None, where: Any = None) -> Tensor:
            assert operation is not None
            like = next(x for x in (*operands, *(out or ())) if _is_real(x))
            result = operation(*(_as_operand(x, like) for x in operands))
            if out is None:
                return result
            return out[0].copy_(result if where is None else result.where(where, out[0]))

        is_writable = all(getattr(out, "tensor", None) is not None for out in given.get("out", ()))
        plain = getattr(ufunc, method)
        return _dispatch(on_tensors if operation and is_writable else None, plain, inputs, given)

    def __array_function__(self, function: Any, _: Any, args: Any, given: Any) -> Any:
        return _dispatch(FUNCTIONS.get(function.__name__), function, args, given)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), given: Any = None) -> Any:
        return function(*_tensors(args), **{k: _tensors(v) for k, v in (given or {}).items()})

    def __getitem__(self, key: Any) -> Any:
        return _dispatch(Tensor.__getitem__, np.ndarray.__getitem__, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        _dispatch(_assign, np.ndarray.__setitem__, (self, key, value), {})

    def sort(self, axis: Any = -1, *args: Any, **given: Any) -> None:
        self[...] = np.take_along_axis(self, self.argsort(axis, *args, **given), axis)

    def __iter__(self) -> Any:
        return (self[at] for at in range(len(self)))

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(float(self))  # One number stands in for a NumPy scalar.

    @property
    def T(self) -> Any:
        return self.swapaxes(0, 1) if self.ndim == 2 else self if self.ndim < 2 else super().T

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)


def _method(name: str, operation: Operation | None) -> Callable[..., Any]:
    plain = getattr(np.ndarray, name)
    return lambda *args, **given: _dispatch(operation, plain, args, given)


for _name in (*METHODS, "argsort", "argmin", "argmax", "argpartition", "nonzero", "astype"):
    setattr(Traced, _name, _method(_name, METHODS.get(_name)))


def _dispatch(
    operation: Operation | None,
    plain: Callable[..., Any],
    args: Sequence[Any],
    given: Mapping[str, Any],
) -> Any:
    if operation is not None:
        try:
            with torch.DisableTorchFunction():
                named = {name: _tensors(value) for name, value in given.items()}
                result = operation(*map(_tensors, args), **named)
            if isinstance(result, Tensor):
                return Traced.of(result)
            if result is not NotImplemented:
                return result and tuple(map(Traced.of, result))
        except _UNSUPPORTED:
            pass  # NumPy either has an answer, or raises the error that the caller expects.
    return plain(*map(_plain, args), **{k: _plain(v) for k, v in given.items()})


def _tensors(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        tensor = getattr(value, "tensor", None)
        return torch.from_numpy(np.array(value)) if tensor is None else tensor
    if isinstance(value, list | tuple):
        return type(value)(map(_tensors, value))
    return value.item() if isinstance(value, np.generic) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Traced):
        return np.asarray(value)
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def _assign(target: Tensor, key: Any, value: Any) -> None:
    target[key] = torch.as_tensor(value, dtype=target.dtype)


def _is_real(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _as_operand(value: Any, like: Tensor) -> Tensor:
    with torch.no_grad():  # A list is a constant, even if it holds traced numbers.
        return value if _is_real(value) else torch.as_tensor(value, dtype=like.dtype)
