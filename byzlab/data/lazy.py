"""Inputs that stay with the user's dataset, and are read a batch at a time."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.errands import on_waiting_thread
from byzlab.core.randomness import Keys
from byzlab.data.limits import check_fits
from byzlab.errors import InputError

Reader = Callable[[np.ndarray], Tensor]  # from the numbers of items to their batch of inputs

_BLOCK = 256  # samples
_ATTRIBUTES = "device dtype is_cpu is_cuda ndim requires_grad shape"
_METHODS = "__len__ dim is_floating_point new_full new_ones new_tensor new_zeros numel size"
_FROM_OUTLINE = frozenset(f"{_ATTRIBUTES} {_METHODS}".split())
# Evaluation reads from several threads, which share the dataset and the global generators.
_READING = threading.RLock()


class LazyRows(Tensor):
    """Stands in for `[samples, ...]` inputs. Picking rows reads them, and other uses are refused.

    `index_select`, by which batches are taken, leaves a random transform to the generators that the
    run has keyed. Indexing, by which models are tested, gives it the same draws every time.
    """

    _read: Reader
    _items: np.ndarray
    _outline: Tensor  # has the shape, type and device, but stores one number

    @staticmethod
    def of(read: Reader, items: np.ndarray, like: Tensor) -> "LazyRows":
        outline = like.new_zeros(()).expand(len(items), *like.shape[1:])
        rows = outline.as_subclass(LazyRows)
        rows._read, rows._items, rows._outline = read, items, outline
        return rows

    def part(self, samples: np.ndarray) -> "LazyRows":
        return LazyRows.of(self._read, self._items[samples], self._outline)

    def to(self, *where: Any, **options: Any) -> "LazyRows":
        return LazyRows.of(self._read, self._items, self._outline[:1].to(*where, **options))

    def detach(self) -> "LazyRows":
        return self

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return self._batch(self._items[index.cpu().numpy()]) if dim == 0 else _refuse("a column")

    def __getitem__(self, index: Any) -> Tensor:
        rows, *within = index if isinstance(index, tuple) else (index,)
        if rows is Ellipsis:
            rows, within = slice(None), [..., *within]
        items = self._items[rows.cpu().numpy() if isinstance(rows, Tensor) else rows]
        if np.ndim(items) == 0:
            return self._steady(np.array([items]))[0, *within]
        if not within:
            return self._steady(items)
        blocks = np.array_split(items, len(items) // _BLOCK + 1)
        return torch.cat([self._steady(block)[:, *within] for block in blocks])

    def __repr__(self) -> str:  # type: ignore[override]
        return f"LazyRows({list(self._outline.shape)})"

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        is_model_for_another = name == "to" and not isinstance(args[0], cls)
        if name not in _FROM_OUTLINE and not is_model_for_another:
            _refuse(name)
        return func(*(a._outline if isinstance(a, cls) else a for a in args), **(kwargs or {}))

    def _steady(self, items: np.ndarray) -> Tensor:
        with _READING, Keys(0).global_generators(torch.device("cpu"), "lazy", int(items.sum())):
            return self._batch(items)

    def _batch(self, items: np.ndarray) -> Tensor:
        if len(items) == 0:
            return self._outline[:0].clone()
        if len(items) > _BLOCK:
            check_fits(f"{len(items):,} samples at once", len(items) * self._outline[0].nbytes)
        with _READING:
            return on_waiting_thread(partial(self._read, items)).to(self._outline)


def _refuse(operation: str) -> Tensor:
    raise InputError(
        f"a part of this run needs all inputs at once, for {operation}: set dataset.lazy=false"
    )
