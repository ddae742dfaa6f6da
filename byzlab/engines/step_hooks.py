"""Reaching into a client's `train`, however a user has written it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode

from byzlab.engines.batches import Batches
from byzlab.engines.corrections import correct, is_corrected, project
from byzlab.engines.workload import Workload
from byzlab.errors import InputError


@contextmanager
def corrected_steps(workload: Workload, model: nn.Module, batches: Batches) -> Iterator[None]:
    """Correct each step of whichever optimiser trains this model."""
    local, layout, task = workload.local, workload.layout, batches.task
    if not is_corrected(local, task) and task.projection is None:
        yield
        return
    parameters, steps = dict(model.named_parameters()), 0
    ours = set(map(id, parameters.values()))

    def is_ours(optimizer: Optimizer) -> bool:
        return any(id(p) in ours for group in optimizer.param_groups for p in group["params"])

    def before(optimizer: Optimizer, *_: Any) -> None:
        nonlocal steps
        if is_ours(optimizer):
            steps += 1
            gradients = {name: p.grad for name, p in parameters.items() if p.grad is not None}
            weights = layout.flatten(parameters)
            flat = layout.gather(gradients, weights)
            correct(local, [batches], weights[None], flat[None])
            for name, gradient in layout.scatter(flat, gradients).items():
                parameters[name].grad = gradient

    def after(optimizer: Optimizer, *_: Any) -> None:
        if task.projection is not None and is_ours(optimizer):
            project(batches, weights := layout.flatten(parameters))
            for name, values in layout.unflatten(weights).items():
                parameters[name].data.copy_(values)

    with ExitStack() as hooks:
        hooks.enter_context(register_optimizer_step_pre_hook(before))
        hooks.enter_context(register_optimizer_step_post_hook(after))
        yield
    has_moved = not torch.equal(layout.flatten(parameters), task.start.weights)
    if not steps and batches.samples_drawn and has_moved:
        raise InputError(
            f"client {task.client} trained without a torch optimiser's step, so local.proximal, "
            "local.clip, the local algorithm and an attack's own training can't reach it"
        )


class BackwardLosses(TorchFunctionMode):
    """Notes each number that is differentiated, which is how a user's own loss shows itself."""

    def __init__(self) -> None:
        self.losses: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in (Tensor.backward, torch.autograd.backward, torch.autograd.grad):
            roots = [args[0]] if isinstance(args[0], Tensor) else args[0]
            self.losses += [root.detach().reshape(()) for root in roots if root.numel() == 1]
        return func(*args, **(kwargs or {}))
