"""Lockstep for dense layers, without `vmap` or autograd."""

from collections.abc import Mapping

import torch
from torch import Tensor

from byzlab.engines.batches import Batches
from byzlab.engines.dense_backward import DensePass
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
                forward, shares = self._pass(parameters, step, rows)
                for layer, slopes, inputs in forward.backward(shares * rates[rows]):
                    parameters[layer.weight].baddbmm_(slopes, inputs.mT)
                    if layer.bias:
                        parameters[layer.bias].add_(slopes.sum(dim=2))
        for name, parameter in self._parameters.items():
            parameter.copy_(apart[name])

    def _width(self, _: object) -> int:
        return padded_width(self._clients[0])

    def _gradients(self, step: int, rows: slice) -> dict[str, Tensor]:
        parameters = {name: parameter[rows] for name, parameter in self._parameters.items()}
        forward, shares = self._pass(parameters, step, rows)
        return forward.gradients(shares)

    def _pass(
        self, parameters: Mapping[str, Tensor], step: int, rows: slice
    ) -> tuple[DensePass, Tensor]:
        """With each sample's share in its client's loss."""
        layers, objective = self._workload.traits.dense or (), self._workload.objective
        inputs, labels, shares = self._batch(step, rows)
        if self._alters and is_cross_entropy(objective):
            classes = layers[-1].outputs + layers[-1].is_margin
            check_labels(labels.flatten(0, 1), shares.numel(), classes)
        forward = DensePass(layers, objective, parameters, inputs, labels)
        self.loss_sums[rows].add_((forward.losses * shares).sum(dim=1))
        return forward, shares.unsqueeze(1)
