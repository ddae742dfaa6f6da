"""The hybrid sparse attack.

Özfatura et al., "Aggressive or Imperceptible, or Both: Network Pruning Assisted Hybrid Byzantines
in Federated Learning", arXiv:2404.06230, 2024.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Finite, PositiveShare

from .alie import default_z
from .base import Attack, Scene, Sees, View

_PRUNING_STEPS, _PRUNING_SAMPLES = 100, 96


class Sparse(Attack):
    """ALIE, with `masked_z` in place of z on a fixed `share` of the weights.

    The mask leaves out biases and normalisation layers. It is what FORCE pruning keeps of the
    first attacked model on the attackers' data (`force`), or is drawn over the whole model
    (`random`) or in each layer (`by_layer`).
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(
        self,
        z: Finite | None = None,
        masked_z: Finite = 1.5,
        share: PositiveShare = 0.005,
        mask: Literal["force", "random", "by_layer"] = "force",
    ) -> None:
        self.z, self.masked_z, self.share, self.mask = z, masked_z, share, mask

    def prepare(self, scene: Scene) -> None:
        positions, layout = np.arange(scene.layout.size), scene.layout
        self._layers = [positions[layout.slices[n]] for n, s in layout.shapes.items() if len(s) > 1]
        if not self._layers:
            raise ValueError("the model has no weight matrix to mask")
        if self.mask == "force" and not len(scene.data(*scene.members)):
            raise ValueError("mask=force prunes on its clients' data, and they have none")

    def craft(self, view: View) -> Tensor:
        if "masked" not in self.state:
            rng = view.keys.rng("mask")
            chosen = self._pruned(view, rng) if self.mask == "force" else self._drawn(rng)
            self.state["masked"] = torch.as_tensor(chosen, device=view.zeros().device)
        z = view.log["z"] = default_z(view.n, len(view.ids)) if self.z is None else self.z
        mean, deviation = view.honest_moments()
        scales = torch.full_like(mean, z).index_fill_(0, self.state["masked"], self.masked_z)
        return mean + scales * deviation

    def _drawn(self, rng: np.random.Generator) -> np.ndarray:
        pools = self._layers if self.mask == "by_layer" else [np.concatenate(self._layers)]
        return np.concatenate([rng.choice(p, _count(self.share, len(p)), False) for p in pools])

    def _pruned(self, view: View, rng: np.random.Generator) -> Tensor:
        """Keep ever fewer of the largest |weight * gradient|, with the pruned model's gradient."""
        weights, data = view.weights, view.data
        kept = prunable = torch.as_tensor(np.concatenate(self._layers), device=weights.device)
        for step in range(1, _PRUNING_STEPS + 1):
            pruned = weights.index_fill(0, prunable, 0).index_copy_(0, kept, weights[kept])
            batch = data.take(rng.choice(len(data), min(len(data), _PRUNING_SAMPLES), False))
            saliency = (weights * self.scene.model.gradient(pruned, batch))[prunable].abs()
            count = _count(self.share ** (step / _PRUNING_STEPS), len(prunable))
            kept = prunable[saliency.topk(count, sorted=False).indices]
        return kept


def _count(share: float, size: int) -> int:
    return max(1, round(share * size))
