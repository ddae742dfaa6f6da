"""Moving the global weights by an aggregated delta."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from byzlab.config.components import build
from byzlab.config.settings import ServerSettings
from byzlab.core.layout import Layout


class ServerOptimizer:
    """weights + lr * delta, or any `torch.optim` optimiser with -delta as its gradient.

    Reddi et al., "Adaptive Federated Optimization", ICLR 2021.
    """

    def __init__(self, settings: ServerSettings, layout: Layout, weights: Tensor) -> None:
        self._lr, self._layout = settings.lr, layout
        self._optimizer: torch.optim.Optimizer | None = None
        if settings.optimizer is not None:
            self._weights = weights.clone()
            self._parameters = [nn.Parameter(v) for v in layout.unflatten(self._weights).values()]
            self._optimizer = build(
                settings.optimizer, "server.optimizer", params=self._parameters, lr=settings.lr
            )

    def step(self, weights: Tensor, delta: Tensor) -> Tensor:
        if self._optimizer is None:
            return weights.add(delta, alpha=self._lr)
        self._weights.copy_(weights)
        gradients = self._layout.unflatten(-delta).values()
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        self._optimizer.step()
        return self._weights.clone()

    def preview(self, weights: Tensor, delta: Tensor) -> Tensor:
        """What `step` would give, with no effect on the optimiser's state."""
        with self.set_aside():
            return self.step(weights, delta)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """The steps within this are forgotten after it."""
        saved = deepcopy(self.state_dict())
        try:
            yield
        finally:
            self.load_state_dict(saved)

    def state_dict(self) -> dict[str, Any]:
        return {} if self._optimizer is None else self._optimizer.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._optimizer is not None:
            self._optimizer.load_state_dict(dict(state))
