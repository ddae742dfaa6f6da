"""FLARE.

Wang, Xiao, Chen, Hu, Lou and Hou, "FLARE: Defending Federated Learning against Model Poisoning
Attacks via Latent Space Representations", AsiaCCS 2022.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from byzlab.config.ranges import Positive
from byzlab.core.layout import ModelState
from byzlab.core.updates import Updates
from byzlab.engines.copies import layer_of
from byzlab.protocol.judgement import Aggregate, Context

from .base import ModelRunner, by_client
from .kernels.means import weighted_mean
from .kernels.scores import lowest
from .support.output_layer import find_output_layer

_MODELS_AT_ONCE = 32


class Flare(ModelRunner):
    """Weights each model by how many others have penultimate features like its own.

    Models are compared by the maximum mean discrepancy of their features on the root set. Each
    votes for its n // 2 - 1 nearest, and the weights are the softmax of the votes over
    `temperature` times their mean. So every row has some weight. It doesn't use f.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def __init__(
        self, temperature: Positive = 1.0, root_size: Annotated[int, Field(ge=2)] = 100
    ) -> None:
        self.temperature, self.root_size = temperature, root_size

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        features, weights = self._features(updates, context), np.zeros(len(updates))
        sound = features.isfinite().flatten(1).all(dim=1).cpu().numpy()
        if sound.any():
            distances = discrepancies(features[sound])
            np.fill_diagonal(distances, np.inf)
            votes = np.zeros(len(updates), int)
            votes[sound] = lowest(distances, max(0, len(distances) // 2 - 1)).sum(axis=0)
            context.log["votes"] = by_client(updates, votes)
            unit = self.temperature * (votes[sound].mean() or 1)
            weights = sound * np.exp((votes - votes.max()) / unit)
        return Aggregate(weighted_mean(updates.deltas, weights), weights)

    def _features(self, updates: Updates, context: Context) -> Tensor:
        """`[n, samples, features]`: what the output layer is given, or else what it answers."""
        (model, start), inputs = self.model_of(context), self.root_of(context).inputs
        module, given, features = model.module(start), list[Tensor](), []
        if (layer := find_output_layer(context, "FLARE compares the outputs")) is not None:
            head = layer_of(module, layer.module)
            head.register_forward_pre_hook(lambda _, arguments: given.extend(arguments[:1]))
        for row in updates.deltas:
            model.layout.write(module, ModelState(start + row, model.buffers))
            given.clear()
            outputs = module(inputs.clone())
            features.append((given[-1] if given else outputs).reshape(len(inputs), -1))
        return torch.stack(features).detach().double()


def discrepancies(features: Tensor) -> np.ndarray:
    """`[n, n]` unbiased estimates of the squared MMD, under exp(-|x - y|^2 / the features' number).

    They are negative between models that are alike, since all are run on the same samples.
    """
    n, samples, width = features.shape
    means = features.new_zeros(n, n)
    for row in range(n):
        for start in range(row, n, _MODELS_AT_ONCE):
            others = slice(start, start + _MODELS_AT_ONCE)
            kernel = torch.cdist(features[row], features[others]).square_().div_(-width).exp_()
            if start == row:
                kernel[0].fill_diagonal_(0).mul_(samples / max(1, samples - 1))
            means[row, others] = means[others, row] = kernel.mean(dim=(1, 2))
    own = means.diagonal()
    return (own[:, None] + own - 2 * means).cpu().numpy()
