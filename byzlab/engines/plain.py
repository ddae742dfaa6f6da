"""Running any module on other weights by writing them into a copy, as plain torch would."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from byzlab.engines.copies import copy_of, replicas


class PlainForward:
    """The stand-in for `functional_call`, which some modules refuse and others get round."""

    def __init__(self, model: nn.Module, is_stateful: bool) -> None:
        self._model, self._is_stateful = model, is_stateful
        self._replicas = replicas(model, training=False)

    def __call__(self, tensors: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
        # A graph holds on to its module's weights until the backward pass.
        is_reusable = not (self._is_stateful or torch.is_grad_enabled())
        module = self._replicas.mine() if is_reusable else copy_of(self._model, training=False)
        own = dict((*module.named_parameters(), *module.named_buffers()))
        with torch.no_grad():
            for name, values in tensors.items():
                own[name].copy_(values)
        if not torch.is_grad_enabled():
            return module(inputs)
        stand_ins = [own[name] for name in tensors]
        return _Through.apply(module, stand_ins, inputs, *tensors.values())


class _Through(torch.autograd.Function):
    """Hands the gradients of a module's own weights to the tensors that they were copied from."""

    @staticmethod
    def forward(
        context: Any, module: nn.Module, stand_ins: list[Tensor], inputs: Tensor, *_: Tensor
    ) -> Tensor:
        context.leaves = [inputs.detach().requires_grad_(inputs.requires_grad), *stand_ins]
        with torch.enable_grad():
            context.outputs = module(context.leaves[0].clone())
        return context.outputs.detach()

    @staticmethod
    @once_differentiable
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        wanted = [leaf for leaf in context.leaves if leaf.requires_grad]
        # Unlike `autograd.grad`, this passes through reentrant activation checkpoints.
        context.outputs.backward(slope, retain_graph=True)
        found = {id(leaf): leaf.grad.to_dense() for leaf in wanted if leaf.grad is not None}
        for leaf in wanted:
            leaf.grad = None
        return None, None, *(found.get(id(leaf)) for leaf in context.leaves)
