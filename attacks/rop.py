"""The relocated orthogonal perturbation.

Özfatura, Özfatura, Küpçü and Gündüz, "Byzantines Can Also Learn From History: Fall of Centered
Clipping in Federated Learning", IEEE TIFS 2024.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from byzlab.config.ranges import Finite, NonNegative, Positive, Share

from .base import Sees, View
from .support.model_steps import WatchesSteps


class Rop(WatchesSteps):
    """Sends a point beside the last aggregate m, which is where centered clipping is centred.

    With r = `memory` m + (1 - `memory`) mean, and p the unit part of the all-ones vector that is
    orthogonal to r, that is `relocation` m + (1 - `relocation`) mean, plus
    `radius` (p sin `angle` + r / |r| cos `angle`). The radius is by default the honest rows' root
    mean square distance from m. m is the global model's last step over `server_lr`.
    """

    sees = Sees.ALL_UPDATES
    trains = False

    def __init__(
        self,
        radius: Positive | None = None,
        angle: Finite = 90.0,
        memory: Share = 0.9,
        relocation: Share = 1.0,
        server_lr: NonNegative = 1.0,
    ) -> None:
        self.radius, self.angle, self.server_lr = radius, angle, server_lr
        self.memory, self.relocation = memory, relocation

    def craft(self, view: View) -> Tensor:
        mean, deviation = (moment.double() for moment in view.honest_moments())
        last = self.last_step.double() / (self.server_lr or 1.0)
        along = normalize(mean.lerp(last, self.memory), dim=0)
        across = normalize(torch.ones_like(along) - along * along.sum(), dim=0)

        variance = float(deviation.square().sum()) * (1 - 1 / len(view.honest_ids))
        radius = self.radius or math.sqrt(variance + float((mean - last).square().sum()))
        view.log["radius"], angle = radius, math.radians(self.angle)
        push = across * math.sin(angle) + along * math.cos(angle)
        return (mean.lerp(last, self.relocation) + radius * push).to(self.last_step)
