"""A client's torch optimiser, as every engine makes it and keeps its state."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from byzlab.config.components import build, locate
from byzlab.config.settings import LocalSettings
from byzlab.core.layout import Layout
from byzlab.core.tasks import Task

OptimizerState = dict[int, dict[str, Any]]  # by a parameter's position, as torch has it


def new_optimizer(local: LocalSettings, parameters: Iterable[Tensor], **more: Any) -> Optimizer:
    options = {
        "momentum": local.momentum,
        "dampening": local.momentum if local.damped else 0,
        "weight_decay": local.weight_decay,
    }
    node = {
        **{name: value for name, value in options.items() if value},
        **(local.optimizer or {"_target_": "torch.optim.SGD"}),
    }
    offered = {"params": list(parameters), "lr": local.lr, **more}
    optimizer: Optimizer = build(node, "local.optimizer", **offered)
    return optimizer


def kept_state(optimizer: Optimizer) -> OptimizerState:
    state: OptimizerState = optimizer.state_dict()["state"]
    for value in (v for entry in state.values() for v in entry.values()):
        if isinstance(value, Tensor):  # One NaN would silence this client for good.
            value.nan_to_num_(0.0, 0.0, 0.0)
    return state


def restore_state(optimizer: Optimizer, state: OptimizerState) -> None:
    groups = optimizer.state_dict()["param_groups"]
    optimizer.load_state_dict({"state": state, "param_groups": groups})


def is_torchs_own(local: LocalSettings) -> bool:
    """Another's may hold on to the module, replace its tensors or draw random numbers."""
    target = locate(local.optimizer or {}, "local.optimizer")
    if not (isinstance(target, type) and target.__module__.startswith("torch.optim.")):
        return False
    closure = inspect.signature(target.step).parameters.get("closure")  # type: ignore[attr-defined]
    return closure is not None and closure.default is None


class VectorOptimizer:
    """One task's optimiser, which steps a flat vector of weights in place."""

    def __init__(
        self,
        local: LocalSettings,
        layout: Layout,
        task: Task,
        weights: Tensor,
        kept: dict[int, OptimizerState],
    ) -> None:
        self._parameters, self._client = layout.unflatten(weights), task.client
        self._kept = kept if local.keep_state else None
        is_free = (local.optimizer or {}).keys().isdisjoint({"foreach", "differentiable"})
        fused = {"fused": True} if is_free else {}
        self._optimizer = new_optimizer(local, self._parameters.values(), **fused)
        if task.client in kept:
            restore_state(self._optimizer, kept[task.client])
        for group in self._optimizer.param_groups:
            group["lr"] = task.instruction.lr

    def step(self, gradients: Mapping[str, Tensor]) -> None:
        for name, parameter in self._parameters.items():
            parameter.grad = gradients[name].contiguous() if name in gradients else None
        self._optimizer.step()

    def finish(self) -> None:
        if self._kept is not None:
            self._kept[self._client] = kept_state(self._optimizer)
