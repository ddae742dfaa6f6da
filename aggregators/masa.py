"""MASA.

Xu, Zhang and Hu, "Identify Backdoored Model in Federated Learning via Individual Unlearning",
WACV 2025.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveCount, Share
from byzlab.core.updates import Updates
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction
from byzlab.protocol.judgement import Aggregate, Context

from .base import ModelRunner, by_client, outlier_verdicts
from .kernels.means import weighted_mean
from .kernels.scores import median_z_scores
from .mean import Weighting, mean_weights

_BATCH_SIZE, _MOMENTUM, _GRADIENT_BOUND = 64, 0.9, 20.0


class Masa(ModelRunner):
    """Has each client's model unlearn the root set, and drops those whose loss climbs fastest.

    From w + fusion x_i + (1 - fusion) mean(x), it takes `epochs` of gradient ascent and sums their
    losses. A row is kept if its sum is under `radius` deviations above the median. It doesn't
    use f.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def __init__(
        self,
        radius: Positive = 1.0,
        fusion: Share = 0.7,
        epochs: PositiveCount = 5,
        lr: Positive = 0.001,
        root_size: PositiveCount = 100,
        weighting: Weighting = "uniform",
    ) -> None:
        self.radius, self.fusion, self.epochs, self.lr = radius, fusion, epochs, lr
        self.root_size, self.weighting = root_size, weighting

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        (model, start), rows, root = self.model_of(context), updates.deltas, self.root_of(context)
        weights = mean_weights(updates, context, self.weighting)
        common = start + (1 - self.fusion) * weighted_mean(rows, weights)
        # Batches of even sizes, since BatchNorm has no statistics for a last one of one sample.
        orders = (context.rng.permutation(len(root)) for _ in range(self.epochs))
        count = -(-len(root) // _BATCH_SIZE)
        batches = [root.take(part) for order in orders for part in np.array_split(order, count)]
        sums = np.empty(len(rows))
        for at, row in enumerate(rows):
            with context.keys.global_generators(row.device, "unlearning", context.round):
                sums[at] = self._unlearn(model, common + self.fusion * row, batches) / count
        context.log["scores"] = by_client(updates, sums)

        kept = np.isfinite(sums)
        if kept.any():
            finite = sums[kept]
            kept[kept] = (finite <= np.median(finite)) | (median_z_scores(finite) < self.radius)
        return Aggregate(
            weighted_mean(rows, weights * kept), weights * kept, outlier_verdicts(kept)
        )

    @torch.enable_grad()
    def _unlearn(self, model: ModelFunction, weights: Tensor, batches: Sequence[Split]) -> float:
        """The sum of the batches' losses."""
        module, total = model.module(weights), 0.0
        module.train()
        parameters = [p for p in module.parameters() if p.requires_grad]
        optimizer = torch.optim.SGD(parameters, self.lr, _MOMENTUM, maximize=True)
        for batch in batches:
            optimizer.zero_grad()
            loss = model.objective.loss(module(batch.inputs.clone()), batch.labels).mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, _GRADIENT_BOUND)
            optimizer.step()
            total += loss.item()
        return total
