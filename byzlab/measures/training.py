"""The objective that the honest clients minimise, as convergence proofs speak of it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from byzlab.data.dataset import Split
from byzlab.engines.copies import copy_of
from byzlab.engines.corrections import nonconvex_slope
from byzlab.engines.function import ModelFunction
from byzlab.errors import InputError
from byzlab.measures.base import Fields, Measure

_MOST_ITERATIONS = 5000
_LARGEST_ERROR = 1e-13  # in the optimum's value, as strong convexity bounds it


class TrainingObjective(Measure):
    """The mean loss over all their training samples, plus the penalties under `local`.

    A linear model's is computed in float64, so that rounding doesn't hide its gap to the optimum.
    """

    def prepare(self) -> None:
        run, workload = self.run, self.run.workload
        if not run.has_global_model or run.server.model.is_ensemble:
            raise InputError("log.train measures one global model, and this run has none")
        if not run.is_in_process:
            raise InputError("log.train reads the clients' samples: set transport=in_process")
        if not run.honest:
            raise InputError("log.train measures the honest clients, and all of these attack")
        self._local, layers = workload.local, workload.traits.dense
        is_linear = layers is not None and len(layers) == 1 and not layers[0].relu
        self._is_strongly_convex = bool(
            is_linear
            and workload.objective.is_convex
            and self._local.weight_decay
            and not self._local.nonconvex_penalty
        )
        self._is_doubled, self._function = is_linear, workload.function()
        if is_linear:
            model = copy_of(workload.model).double()
            self._function = ModelFunction(model, workload.objective, workload.traits)
        self._shards: list[np.ndarray] = []

    def evaluate(self) -> Fields:
        model = self.run.server.model
        self._function.buffers = model.buffers
        self._gather_samples()
        loss, gradient = self._at(model.weights)
        fields = {"train_loss": loss, "gradient_norm": float(gradient.double().norm())}
        if self._is_strongly_convex and (optimum := self._optimum) is not None:
            fields |= {"optimal_train_loss": optimum, "optimality_gap": max(loss - optimum, 0.0)}
        return fields

    def _gather_samples(self) -> None:
        """Again only if a program has replaced a shard."""
        data = self.run.workload.data
        shards = [data.shards[client] for client in self.run.honest]
        if list(map(id, shards)) == list(map(id, self._shards)):
            return
        numbers, counts = np.unique(np.concatenate(shards), return_counts=True)
        samples = data.dataset.train.part(np.repeat(numbers, counts // np.gcd.reduce(counts)))
        if self._is_doubled:
            labels = samples.labels
            labels = labels.double() if labels.is_floating_point() else labels
            samples = replace(samples, inputs=samples.inputs[:].double(), labels=labels)
        self._shards, self._samples = shards, samples
        vars(self).pop("_optimum", None)

    _samples: Split

    def _at(self, weights: Tensor) -> tuple[float, Tensor]:
        weights, local = weights.double() if self._is_doubled else weights, self._local
        squares = weights.double().square()
        loss = self._function.loss(weights, self._samples).double()
        loss += local.weight_decay / 2 * squares.sum()
        loss += local.nonconvex_penalty * (squares / (1 + squares)).sum()
        gradient = self._function.gradient(weights, self._samples) + local.weight_decay * weights
        return float(loss), gradient + local.nonconvex_penalty * nonconvex_slope(weights)

    @cached_property
    def _optimum(self) -> float | None:
        """By L-BFGS from zero. None unless the gradient there proves that it is the minimum."""
        from scipy.optimize import minimize

        device = self.run.workload.device

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._at(torch.tensor(point, device=device))
            return loss, gradient.cpu().numpy()

        start = np.zeros(self.run.workload.layout.size)
        limits = {"maxiter": _MOST_ITERATIONS, "ftol": 0, "gtol": 1e-11}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=limits)
        error = found.jac @ found.jac / (2 * self._local.weight_decay)
        return float(found.fun) if error <= _LARGEST_ERROR else None
