"""Copies of the run's model, which itself is only a template, and their layers."""

from copy import deepcopy

import torch
from torch import nn

from byzlab.core.threads import PerThread
from byzlab.errors import InputError


def copy_of(model: nn.Module, training: bool | None = None) -> nn.Module:
    """A deep copy that keeps the hooks on parameters, which `deepcopy` drops."""
    copy = deepcopy(model)
    for original, parameter in zip(model.parameters(), copy.parameters(), strict=True):
        if not parameter.is_leaf:  # TorchScript's copies still lead back to the original.
            parameter.detach_().requires_grad_()
        for hook in (original._backward_hooks or {}).values():
            parameter.register_hook(hook)
        for hook in (original._post_accumulate_grad_hooks or {}).values():
            parameter.register_post_accumulate_grad_hook(hook)
    if training is not None:
        copy.train(training)  # A user's own `train` often returns nothing.
    return copy


def layer_of(model: nn.Module, name: str) -> nn.Module:
    """For code that watches or changes it."""
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"this needs the layer {name}, which TorchScript hides: use an nn.Module")
    return model.get_submodule(name)


def replicas(model: nn.Module, training: bool) -> PerThread[nn.Module]:
    """One for each thread, since running a module on other weights swaps its tensors."""
    return PerThread(lambda: copy_of(model, training))
