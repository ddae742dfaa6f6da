"""Keeping autograd's graph whole where torch code would cut it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode

from byzlab.core.compiling import compiling
from byzlab.core.state import Stateful

from .arrays import Traced

_LEAVES_TORCH = Tensor.numpy, Tensor.__array__, Tensor.item
_GIVES_A_CONSTANT = Tensor.__float__, Tensor.__int__
_CUTS = "unbind", "split", "split_with_sizes", "chunk"
_GIVES_VIEWS = {getattr(owner, name) for name in _CUTS for owner in (torch, Tensor)}
_CONVERTS = torch.tensor, torch.as_tensor, torch.asarray


class Tracing(TorchFunctionMode):
    """Within this, gradients pass through `.numpy()` and back, `out=`, and writes in place."""

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._stack.enter_context(saved_tensors_hooks(_kept, lambda saved: saved))
        self._stack.enter_context(compiling(False))
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._stack.close()

    def follow(self, *parts: Stateful) -> None:
        """Let the NumPy arrays that they keep, and that parts within them keep, hold a graph."""
        for part in parts:
            self._lift(vars(part))

    def _lift(self, variables: dict[Any, Any]) -> None:
        for name, value in variables.items():
            if isinstance(value, Stateful):
                self.follow(value)
            elif type(value) is dict:
                self._lift(value)
            elif type(value) is np.ndarray and value.dtype in (np.float32, np.float64):
                variables[name] = Traced.of(torch.from_numpy(value.copy()))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in _LEAVES_TORCH and args[0].requires_grad:
            return Traced.of(args[0].cpu())
        if func in _GIVES_A_CONSTANT:
            return func(args[0].detach())
        if func is torch._C._set_grad_enabled:  # `no_grad`, which many rules wear
            return None
        if func is Tensor.detach and args[0].requires_grad:
            return args[0]
        if func in _CONVERTS and getattr(args[0], "tensor", None) is not None:
            return args[0].tensor.to(**(kwargs or {}), copy=True)
        if func in _GIVES_VIEWS:
            return _separate_views(args[0], func, *args[1:], **(kwargs or {}))
        for target in (*args[:1], out := kwargs and kwargs.get("out")):
            if isinstance(target, Tensor):
                _ = target.grad_fn  # A view passes for a leaf until this notices a write beside it.
        if not kwargs:
            return func(*args)
        if isinstance(out, Tensor):
            return out.copy_(func(*args, **{k: v for k, v in kwargs.items() if k != "out"}))
        return func(*args, **kwargs)


def _separate_views(whole: Tensor, cut: Callable[..., Any], *args: Any, **given: Any) -> Any:
    """Autograd refuses a write to one of several views that were made together, as in a loop."""
    with torch.no_grad():
        parts = cut(whole, *args, **given)
    return tuple(whole.as_strided(p.shape, p.stride(), p.storage_offset()) for p in parts)


def _kept(saved: Tensor) -> Tensor:
    with torch.DisableTorchFunction():
        return saved.detach().clone()
