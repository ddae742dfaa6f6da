"""A copy of a model for each thread, since `functional_call` swaps a module's tensors."""

from copy import deepcopy

from torch import nn

from byzlab.core.threads import PerThread


def replicas(model: nn.Module, training: bool) -> PerThread[nn.Module]:
    return PerThread(lambda: deepcopy(model).train(training))
