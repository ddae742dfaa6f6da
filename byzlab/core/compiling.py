"""Whether a run is long enough to repay compiling kernels, which takes seconds when none is cached.

Kernels round otherwise than torch, so sizes alone decide: never a timing, or what is in the cache.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_FROM_ELEMENTS = 1 << 18  # in one matrix
_SMALL_FROM_ELEMENTS = 1 << 14
_UP_TO_ROWS = 1024  # A sorting network's work grows as n log² n.
_FROM_ELEMENTS_IN_A_RUN = 1 << 29  # The kernels save about 5 ns on each.

_is_allowed: ContextVar[bool | None] = ContextVar("compiling", default=None)


def matrices_repay_compiling(elements: int) -> bool:
    """For a run whose rules and attacks go through so many values in all."""
    return elements >= _FROM_ELEMENTS_IN_A_RUN


@contextmanager
def compiling(is_allowed: bool) -> Iterator[None]:
    """Outside a run, a matrix's size alone decides."""
    token = _is_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def is_read_in_place(table: Tensor) -> bool:
    """Whether kernels serve those who each need a few of its rows, or each gets a copy."""
    return suits_compiled(table[:_UP_TO_ROWS] if table.shape[0] > _UP_TO_ROWS else table, True)


def suits_compiled(matrix: Tensor, even_small: bool = False) -> bool:
    """Whether the kernels take it, and are worth loading for it.

    `even_small` is for a kernel that is quick to call, in a run that loads kernels anyway.
    """
    is_allowed = _is_allowed.get()
    least = _SMALL_FROM_ELEMENTS if even_small and is_allowed else _FROM_ELEMENTS
    if matrix.numel() < least or matrix.shape[0] > _UP_TO_ROWS or is_allowed is False:
        return False
    is_plain = matrix.is_contiguous() and matrix.dtype == torch.float32 and not matrix.requires_grad
    return matrix.is_cpu and is_plain
