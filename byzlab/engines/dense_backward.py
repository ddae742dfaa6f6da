"""The backward pass of dense layers, written out, for a stack of models.

On a small model, `vmap` and autograd cost several times what its arithmetic does. Activations are
`[models, features, samples]`: torch's softmax is slow along a short last dimension.
"""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from byzlab.engines.dense import Dense
from byzlab.objectives import Objective
from byzlab.objectives.classification import is_cross_entropy


class DensePass:
    """It runs forward as it is made. `inputs` and `labels` begin with `[models, samples]`."""

    def __init__(
        self,
        layers: tuple[Dense, ...],
        objective: Objective,
        parameters: Mapping[str, Tensor],
        inputs: Tensor,
        labels: Tensor,
    ) -> None:
        self._layers, self._parameters = layers, parameters
        self._values = values = [inputs.flatten(2).mT]
        for layer in layers:
            outputs = parameters[layer.weight].bmm(values[-1])
            if layer.bias:
                outputs.add_(parameters[layer.bias].unsqueeze(2))
            values.append(outputs.relu_() if layer.relu else outputs)
        is_margin = layers[-1].is_margin
        logits = torch.nn.functional.pad(values[-1], (0, 0, 1, 0)) if is_margin else values[-1]
        self.losses, slopes = _losses(objective, logits, labels)
        self._slopes = slopes[:, 1:] if is_margin else slopes

    def backward(self, shares: Tensor | float) -> Iterator[tuple[Dense, Tensor, Tensor]]:
        """Each layer with its outputs' slopes and its inputs, once its weights are done with.

        `shares` weigh the samples' losses. A pass can go backward once.
        """
        slopes = self._slopes.mul_(shares)
        for at, layer in reversed(list(enumerate(self._layers))):
            if layer.relu:
                slopes = torch.ops.aten.threshold_backward.default(slopes, self._values[at + 1], 0)
            earlier = self._parameters[layer.weight].mT.bmm(slopes) if at else slopes
            yield layer, slopes, self._values[at]
            slopes = earlier

    def gradients(self, shares: Tensor | float, of_inputs: bool = False) -> dict[str, Tensor]:
        """By parameter. The flattened inputs' have the empty name."""
        gradients = {}
        for layer, slopes, inputs in self.backward(shares):
            gradients[layer.weight] = slopes.bmm(inputs.mT)
            if layer.bias:
                gradients[layer.bias] = slopes.sum(dim=2)
        if of_inputs:
            gradients[""] = slopes.mT.bmm(self._parameters[layer.weight])
        return gradients


def _losses(objective: Objective, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """`[models, samples]` losses, and their slopes in the shape of the outputs."""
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
