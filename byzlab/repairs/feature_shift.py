"""Feature shift tuning.

Min, Qin, Shen and Cheng, "Towards Stable Backdoor Purification through Feature Shift Tuning",
NeurIPS 2023.
"""

from dataclasses import dataclass

import torch
from torch import nn

from byzlab.config.ranges import NonNegative, Positive, PositiveCount
from byzlab.engines.copies import layer_of
from byzlab.repairs.base import RepairContext
from byzlab.repairs.fine_tune import FineTune


@dataclass(eq=False)
class FeatureShift(FineTune):
    """Draws the output layer anew, and fine-tunes while pushing it away from the old one.

    The loss gains `alpha` <W, W_old>, and after each step W is scaled back to the norm of W_old.
    """

    steps: PositiveCount = 80
    lr: Positive = 0.01
    weight_decay: NonNegative = 0.0
    alpha: NonNegative = 0.2

    def prepare(self, model: nn.Module, context: RepairContext) -> None:
        _output_layer(model, context)

    def repair(self, model: nn.Module, context: RepairContext) -> None:
        head = _output_layer(model, context)
        old = head.weight.detach().clone()
        head.reset_parameters()
        for optimizer in self._gradients(model, context):
            assert head.weight.grad is not None
            head.weight.grad.add_(old, alpha=self.alpha)
            optimizer.step()
            with torch.no_grad():
                head.weight.mul_(old.norm() / head.weight.norm().clamp(min=1e-30))


def _output_layer(model: nn.Module, context: RepairContext) -> nn.Linear:
    names = context.model.output_weights or ()
    layer = layer_of(model, names[0].rpartition(".")[0]) if len(names) == 1 else None
    if not (isinstance(layer, nn.Linear) and all(p.requires_grad for p in layer.parameters())):
        raise ValueError("it needs a model that ends in a trainable nn.Linear")
    if sum(p.numel() for p in layer.parameters()) == context.model.layout.size:
        raise ValueError("it shifts the features before the last layer, and the model has none")
    return layer
