"""NumPy's differentiable functions, by name, on tensors and with NumPy's arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

Operation = Callable[..., Any]


def _guarded(operation: Operation) -> Operation:
    """For one whose slope can be infinite, as it is at a masked zero. It then counts as 0."""

    def guard(values: Tensor) -> Tensor:
        if values.requires_grad:
            values = values.view_as(values)
            values.register_hook(lambda g: g if g is None else g.nan_to_num(0.0, 0.0, 0.0))
        return values

    return lambda *operands: operation(*map(guard, operands))


def _reduction(reduce: Operation) -> Operation:
    def reduced(values: Tensor, axis: Any = None, *, keepdims: bool = False, **given: Any) -> Any:
        if "ddof" in given or reduce in (torch.var, torch.std):
            given["correction"] = given.pop("ddof", 0)
        axis = tuple(range(values.ndim)) if axis is None else axis
        return reduce(values, axis, keepdim=keepdims, **given)

    return reduced


def _quantile(values: Tensor, q: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    return values.quantile(q, axis, keepdims)


def _clip(values: Tensor, min: Any = None, max: Any = None) -> Tensor:
    values = values if min is None else values.clamp(min=min)
    return values if max is None else values.clamp(max=max)


def _norm(values: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    return torch.linalg.norm(values, ord, axis, keepdims)


def _append(values: Tensor, more: Any) -> Tensor:
    return torch.cat([values.flatten(), torch.as_tensor(more, dtype=values.dtype).flatten()])


def _partition(values: Tensor, kth: Any, axis: int = -1) -> Tensor:
    order = np.argpartition(values.detach().numpy(), kth, axis)
    return values.gather(axis, torch.from_numpy(order))


def _alike(operation: Operation) -> Operation:
    """For one that doesn't promote its operands' types by itself."""
    return lambda a, b: operation(*(x.to(torch.result_type(a, b)) for x in (a, b)))


_SAME = "abs exp tanh sin cos square negative add subtract multiply maximum minimum fmax fmin"
UFUNCS: dict[str, Operation] = {
    **{name: getattr(torch, name) for name in _SAME.split()},
    **{name: _guarded(getattr(torch, name)) for name in ("sqrt", "log", "log1p", "arccos")},
    **{name: _guarded(getattr(torch, name)) for name in ("divide", "reciprocal", "hypot")},
    "absolute": torch.abs,
    "power": _guarded(torch.pow),
    "matmul": _alike(torch.matmul),
    "vecdot": _alike(torch.linalg.vecdot),
}

# Those that arrays also have as methods.
METHODS: dict[str, Operation] = {
    **{name: _reduction(getattr(torch, name)) for name in ("sum", "mean", "var", "std")},
    "max": _reduction(torch.amax),
    "min": _reduction(torch.amin),
    "clip": _clip,
    "copy": torch.clone,
    "cumsum": lambda a, axis=None: a.flatten().cumsum(0) if axis is None else a.cumsum(axis),
    "diagonal": lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2),
    "dot": _alike(lambda a, b: a @ b if max(a.ndim, b.ndim) <= 2 else NotImplemented),
    "ravel": torch.ravel,
    "reshape": Tensor.reshape,
    "squeeze": lambda a, axis=None: a.squeeze() if axis is None else a.squeeze(axis),
    "swapaxes": torch.swapaxes,
    "trace": torch.trace,
}

FUNCTIONS: dict[str, Operation] = {
    **METHODS,
    **{name: getattr(torch, name) for name in ("stack", "vstack", "hstack", "concatenate")},
    **{name: getattr(torch, name) for name in ("diag", "einsum", "atleast_1d", "atleast_2d")},
    **{name: getattr(torch.linalg, name) for name in ("inv", "pinv", "eigvalsh", "eigh")},
    **{name: getattr(torch, name) for name in ("zeros_like", "ones_like", "empty_like")},
    "append": _append,
    "fill_diagonal": lambda a, value: a.diagonal().fill_(value),
    "median": partial(lambda a, *rest, **given: _quantile(a, 0.5, *rest, **given)),
    "nan_to_num": torch.nan_to_num,
    "norm": _norm,
    "outer": lambda a, b: a.reshape(-1, 1) * b.flatten(),
    "partition": _partition,
    "quantile": _quantile,
    "solve": _alike(torch.linalg.solve),
    "sort": lambda a, axis=-1: a.sort(axis).values,
    "take_along_axis": lambda a, indices, axis=-1: a.take_along_dim(indices, axis),
    "where": torch.where,
}
