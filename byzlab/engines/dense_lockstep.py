"""Lockstep for dense layers, with the backward pass written out.

On a small model, `vmap` and autograd cost several times what its arithmetic does. Activations are
`[clients, features, samples]`: torch's softmax is slow along a short last dimension.
"""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from byzlab.engines.batches import Batches
from byzlab.engines.dense import Dense
from byzlab.engines.lockstep import Lockstep
from byzlab.objectives.classification import check_labels, is_cross_entropy

_WIDTH_STEP = 32  # samples


def padded_width(batches: Batches) -> int:
    """Its own task decides it, so that a client's rounding doesn't depend on its cohort."""
    if batches.batch_size == batches.task.instruction.batch_size:
        return batches.batch_size
    rounded = -(-batches.batch_size // _WIDTH_STEP) * _WIDTH_STEP
    is_short = batches.task.instruction.minibatch is None
    return min(rounded, batches.task.instruction.batch_size) if is_short else rounded


class DenseLockstep(Lockstep):
    """For clients that have the same `padded_width`, and are all corrected or all not."""

    @torch.no_grad()
    def train(self) -> None:
        local = self._workload.local
        has_extras = local.momentum or local.weight_decay or self.optimizers
        if has_extras or self._is_corrected or self._is_projected:
            super().train()
            return
        # Plain SGD adds each product straight to the weights, which is quick if they lie apart.
        apart = {name: parameter.contiguous() for name, parameter in self._parameters.items()}
        rates = -self._rates[:, None, None]
        for step in range(len(self._lengths)):
            for rows in self._stackable_rows(step):
                parameters = {name: parameter[rows] for name, parameter in apart.items()}
                for layer, slopes, inputs in self._backward(parameters, step, rows, rates[rows]):
                    parameters[layer.weight].baddbmm_(slopes, inputs.mT)
                    if layer.bias:
                        parameters[layer.bias].add_(slopes.sum(dim=2))
        for name, parameter in self._parameters.items():
            parameter.copy_(apart[name])

    def _width(self, _: object) -> int:
        return padded_width(self._clients[0])

    def _gradients(self, step: int, rows: slice) -> dict[str, Tensor]:
        parameters = {name: parameter[rows] for name, parameter in self._parameters.items()}
        gradients = {}
        for layer, slopes, inputs in self._backward(parameters, step, rows):
            gradients[layer.weight] = slopes.bmm(inputs.mT)
            if layer.bias:
                gradients[layer.bias] = slopes.sum(dim=2)
        return gradients

    def _backward(
        self, parameters: Mapping[str, Tensor], step: int, rows: slice, scale: Tensor | None = None
    ) -> Iterator[tuple[Dense, Tensor, Tensor]]:
        """Each layer with its outputs' slopes and its inputs, once its weights are done with."""
        layers = self._workload.traits.dense or ()
        is_margin = layers[-1].is_margin
        inputs, labels, shares = self._batch(step, rows)
        if self._alters and is_cross_entropy(self._workload.objective):
            check_labels(labels.flatten(0, 1), shares.numel(), layers[-1].outputs + is_margin)
        values = [inputs.flatten(2).mT]
        for layer in layers:
            outputs = parameters[layer.weight].bmm(values[-1])
            if layer.bias:
                outputs.add_(parameters[layer.bias].unsqueeze(2))
            values.append(outputs.relu_() if layer.relu else outputs)
        logits = torch.nn.functional.pad(values[-1], (0, 0, 1, 0)) if is_margin else values[-1]
        losses, slopes = self._losses(logits, labels)
        slopes = slopes[:, 1:] if is_margin else slopes
        self.loss_sums[rows].add_((losses * shares).sum(dim=1))
        slopes.mul_(shares.unsqueeze(1) if scale is None else shares.unsqueeze(1) * scale)
        for at, layer in reversed(list(enumerate(layers))):
            if layer.relu:
                slopes = torch.ops.aten.threshold_backward.default(slopes, values[at + 1], 0)
            earlier = parameters[layer.weight].mT.bmm(slopes) if at else slopes
            yield layer, slopes, values[at]
            slopes = earlier

    def _losses(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """`[clients, samples]` losses, and their slopes in the shape of the outputs."""
        objective = self._workload.objective
        if is_cross_entropy(objective) and labels.ndim == 2:
            logarithms, labels = outputs.log_softmax(dim=1), labels.unsqueeze(1)
            losses = logarithms.gather(1, labels).squeeze(1).neg_()
            ones = outputs.new_full(labels.shape, -1)
            return losses, logarithms.exp_().scatter_add_(1, labels, ones)
        with torch.enable_grad():
            leaf = outputs.detach().requires_grad_()
            losses = objective.loss(leaf.mT.contiguous().flatten(0, 1), labels.flatten(0, 1))
            (slopes,) = torch.autograd.grad(losses.sum(), leaf)
        return losses.detach().view(labels.shape[:2]), slopes.contiguous()
