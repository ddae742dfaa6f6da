"""A linear layer that trains faster under `vmap`."""

from torch import Tensor, nn

from byzlab.engines.copies import copy_of


class _WeightFirstLinear(nn.Linear):
    """(W x^T)^T in place of x W^T.

    A batched product lays each gradient out as its operand was given, so the usual order yields
    transposed gradients, and adding those to the weights costs as much as computing them.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim != 2:
            return super().forward(inputs)
        outputs = (self.weight @ inputs.T).T.contiguous()
        return outputs if self.bias is None else outputs + self.bias


def for_stacking(model: nn.Module) -> nn.Module:
    """A copy of the model in training, with the same parameters' names and the same function."""
    copy = copy_of(model, training=True)
    for layer in copy.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = _WeightFirstLinear
    return copy
