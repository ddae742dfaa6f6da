"""Model poisoning by fake clients.

Cao and Gong, "MPAF: Model Poisoning Attacks to Federated Learning based on Fake Clients",
CVPR Workshops 2022.
"""

import torch
from torch import Tensor

from byzlab.config.ranges import Positive

from .base import Attack, View


class Mpaf(Attack):
    """Sends scale * (base - global model), for one fixed untrained model `base`.

    The base is the first model seen, with each tensor's entries shuffled: for a freshly
    initialised model, that is another draw of the same initialisation.
    """

    trains = False

    def __init__(self, scale: Positive = 1e5) -> None:
        self.scale = scale

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        if not self.state:
            self.state["first"] = weights

    def craft(self, view: View) -> Tensor:
        if "base" not in self.state:
            first, rng = self.state.pop("first"), view.keys.rng("base model")
            tensors = (first[part] for part in self.scene.layout.slices.values())
            self.state["base"] = torch.cat([t[rng.permutation(len(t))] for t in tensors])
        base: Tensor = self.state["base"]
        return (base - view.weights).mul_(self.scale)
