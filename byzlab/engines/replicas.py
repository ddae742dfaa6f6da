"""A copy of a model for each thread, since `functional_call` swaps a module's tensors."""

import threading
from copy import deepcopy

from torch import nn


class Replicas:
    def __init__(self, model: nn.Module, training: bool) -> None:
        self._model = model
        self._training = training
        self._by_thread: dict[int, nn.Module] = {}

    def mine(self) -> nn.Module:
        thread = threading.get_ident()
        if thread not in self._by_thread:
            self._by_thread[thread] = deepcopy(self._model).train(self._training)
        return self._by_thread[thread]
