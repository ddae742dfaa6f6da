"""Copies of the run's model, which itself is only a template."""

import random
from copy import deepcopy

import numpy as np
import torch
from torch import nn

from byzlab.core.randomness import Keys
from byzlab.core.threads import PerThread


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


def replicas(model: nn.Module, training: bool) -> PerThread[nn.Module]:
    """One for each thread, since running a module on other weights swaps its tensors."""
    return PerThread(lambda: copy_of(model, training))


def seed_own_generators(model: nn.Module, keys: Keys) -> None:
    """Otherwise every copy of a model that holds a generator would draw the same numbers."""
    for path, layer in model.named_modules():
        for name, value in vars(layer).items():
            if isinstance(value, torch.Generator):
                value.manual_seed(keys.integer(path, name))
            elif isinstance(value, random.Random | np.random.RandomState):
                value.seed(keys.integer(path, name) % 2**32)
            elif isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(
                    keys.integer(path, name)
                ).state
