"""FedREDefense.

Xie, Fang and Gong, "FedREDefense: Defending against Model Poisoning Attacks for Federated Learning
using Model Update Reconstruction Error", ICML 2024.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.core.randomness import normal_like
from byzlab.core.updates import Updates
from byzlab.errors import InputError
from byzlab.objectives import Classification
from byzlab.protocol.judgement import Aggregate, Context

from .base import ModelRunner, outlier_verdicts
from .kernels.means import weighted_mean

Synthetic = list[Tensor]  # inputs, the logits of their labels, and the rate of training on them
Gradient = Callable[[Tensor, Tensor, Tensor], Tensor]  # at some weights, on inputs and labels

_ADAM_RATES = 0.1, 0.1, 0.1  # the last is for the rate's logarithm
_RELEASED_RATES, _RELEASED_START = (0.5, 0.2, 5e-6), 0.1


class FedREDefense(ModelRunner):
    """Bans a client whose update no training on a few synthetic samples reproduces.

    For up to `iterations`, it tunes one sample for each class, their labels and a rate, so that
    `steps` of gradient descent on them give y with |y - x|^2 / |x|^2 below `threshold`. A client's
    samples carry over to its next round. The rest are averaged. It doesn't use f.
    """

    claims = ("size_free",)
    follows_clients = True

    def __init__(
        self,
        threshold: Positive = 0.6,
        iterations: PositiveCount = 100,
        steps: PositiveCount = 5,
        released: bool = False,
        input_shape: list[PositiveCount] | None = None,
    ) -> None:
        self.threshold, self.iterations, self.steps = threshold, iterations, steps
        self.released, self.input_shape = released, input_shape

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        banned, known = self.state.setdefault("banned", []), self.state.setdefault("samples", {})
        start, gradient, errors = self.model_of(context)[1], _gradient_of(context), {}
        for client, row in zip(updates.ids.tolist(), updates.deltas.detach(), strict=True):
            if client in banned:
                continue
            synthetic = known.pop(client, None) or self._first_samples(context)
            with context.keys.global_generators(row.device, "fitting", client, context.round):
                errors[client], synthetic = self._fit(synthetic, gradient, start, row)
            if errors[client] < self.threshold:
                known[client] = synthetic
            else:
                banned.append(client)
        context.log["errors"] = errors
        kept = ~np.isin(updates.ids, banned)
        return Aggregate(weighted_mean(updates.deltas, kept), kept, outlier_verdicts(kept))

    def _first_samples(self, context: Context) -> Synthetic:
        (model, start), shape = (
            self.model_of(context),
            self.shape_of_inputs(context, self.input_shape),
        )
        classes = model.predict(start, start.new_zeros(1, *shape)).shape[1]
        inputs = normal_like(start.new_empty(classes, *shape), context.keys.rng("samples"))
        rate = start.new_tensor(_RELEASED_START if self.released else 0.0)
        return [inputs, start.new_zeros(classes, classes), rate]

    @torch.enable_grad()
    def _fit(
        self, synthetic: Synthetic, gradient: Gradient, start: Tensor, row: Tensor
    ) -> tuple[float, Synthetic]:
        """The last relative error, and the samples that gave it."""
        inputs, labels, rate = leaves = [part.clone().requires_grad_() for part in synthetic]
        rates = _RELEASED_RATES if self.released else _ADAM_RATES
        groups = [{"params": [leaf], "lr": lr} for leaf, lr in zip(leaves, rates, strict=True)]
        optimizer = (
            torch.optim.SGD(groups, momentum=0.5) if self.released else torch.optim.Adam(groups)
        )
        weights, length = start.clone().requires_grad_(), row.norm()
        if not length:  # A rate of zero gives it.
            return 0.0, synthetic
        # At this rate, the steps together are about as long as the row, for any model.
        unit = length / (self.steps * gradient(weights, inputs, labels).detach().norm())
        for _ in range(self.iterations):
            step, size = torch.zeros_like(start), rate if self.released else unit * rate.exp()
            for _ in range(self.steps):
                step = step - size * gradient(weights + step, inputs, labels)
            error = ((step - row) / length).square().sum()
            if not self.threshold <= error < torch.inf:
                break
            optimizer.zero_grad()
            error.backward(inputs=leaves)
            optimizer.step()
        return error.item(), [leaf.detach() for leaf in leaves]


def _gradient_of(context: Context) -> Gradient:
    """Of the loss on soft labels, in training mode. It can be differentiated again."""
    model, start = context.model, context.weights
    assert model is not None and start is not None
    if not isinstance(model.objective, Classification):
        raise InputError("FedREDefense needs classes: set objective=classification")
    module = model.module(start)
    module.train()

    def gradient(weights: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        outputs = functional_call(module, model.layout.unflatten(weights), (inputs.clone(),))
        loss = -(labels.softmax(dim=1) * outputs.log_softmax(dim=1)).mean()
        return torch.autograd.grad(loss, weights, create_graph=True)[0]

    return gradient
