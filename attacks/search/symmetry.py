"""Other weights for the same function, which a rule that tests each model can't tell apart."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from byzlab.core.layout import Layout


def rearranged(weights: Tensor, layout: Layout, power: float, rng: np.random.Generator) -> Tensor:
    """With each hidden layer's units shuffled, and scaled by up to 10^power either way.

    The next layer undoes both, which is exact for a plain stack with ReLUs. An average of such a
    model with others is no longer that function.
    """
    weights = weights.clone()
    parts = list(layout.unflatten(weights).values())
    matrices = [at for at, part in enumerate(parts) if part.ndim > 1]
    for first, second in pairwise(matrices):
        units, reader = len(parts[first]), parts[second]
        if reader.shape[1] % units:
            continue
        order = torch.from_numpy(rng.permutation(units)).to(weights.device)
        gains = weights.new_tensor(10 ** rng.uniform(-power, power, units))[:, None]
        for part in parts[first:second]:
            if part.shape[:1] == (units,):
                by_unit = part.view(units, -1)
                by_unit.copy_(by_unit[order] * gains)
        by_unit = reader.view(len(reader), units, -1)
        by_unit.copy_(by_unit[:, order] / gains)
    return weights
