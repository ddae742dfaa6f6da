"""FedBN.

Li, Jiang, Zhang, Kamp and Dou, "FedBN: Federated Learning on Non-IID Features via Local Batch
Normalization", ICLR 2021.
"""

from torch.nn.modules.batchnorm import _BatchNorm

from byzlab.algorithms.base import Personalised
from byzlab.engines.workload import Workload


class FedBN(Personalised):
    """Each client keeps its BatchNorm layers to itself: their weights and their statistics."""

    def __init__(self, floor: bool = True) -> None:
        self.floor = floor

    def private_names(self, workload: Workload) -> list[str]:
        layers = {n for n, layer in workload.model.named_modules() if isinstance(layer, _BatchNorm)}
        names = [*workload.layout.shapes, *workload.layout.buffer_names]
        if not (private := [name for name in names if name.rpartition(".")[0] in layers]):
            raise ValueError(
                "the model has no BatchNorm layer: set model.batch_norm=true for an MLP, "
                "or model.norm=batch for a ResNet"
            )
        return private
