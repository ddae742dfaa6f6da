"""Which matrix a model applies last, found by watching one forward pass."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class _Uses(TorchFunctionMode):
    """The names of the matrices that are computed with, in order."""

    def __init__(self, matrices: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.names: list[str] = []
        self._smallest_first = sorted(matrices.items(), key=lambda item: item[1].numel())

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.requires_grad:
            given = set(map(id, (*args, *(kwargs or {}).values())))
            self.names += [name for name, matrix in self._smallest_first if id(matrix) in given]
        return result


def output_weights(model: nn.Module, inputs: Tensor) -> tuple[str, ...] | None:
    """The last trained matrix that the outputs depend on, if it has a row for each of them.

    None if the pass can't be watched, as in TorchScript.
    """
    matrices = {n: p for n, p in model.named_parameters() if p.requires_grad and p.ndim > 1}
    with _Uses(matrices) as uses:
        outputs = model(inputs.clone())
    if not uses.names or not outputs.requires_grad:
        return None
    reached = _leaves(outputs)
    used = [name for name in uses.names if id(matrices[name]) in reached]
    return tuple(n for n in used[-1:] if len(matrices[n]) in (outputs.shape[1:] or (1,)))


def _leaves(outputs: Tensor) -> set[int]:
    seen: set[torch.autograd.graph.Node] = set()
    waiting = [outputs.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}
