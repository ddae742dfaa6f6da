"""LASA.

Xu, Zhang and Hu, "Achieving Byzantine-Resilient Federated Learning via Layer-Adaptive Sparsified
Model Aggregation", WACV 2025.
"""

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import BelowOne, Positive
from byzlab.core.matrices import map_column_blocks
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, by_client
from .kernels.distances import row_norms
from .kernels.magnitudes import ranked_magnitudes
from .kernels.means import clipping_scales, scale_rows, weighted_mean
from .kernels.scores import lower_median, median_z_scores


class Lasa(HonestMajority, Aggregator):
    """Clips and sparsifies the rows, then filters and averages each tensor apart. Needs n > 2f.

    Rows are clipped to the lower median norm, and lose the smallest `sparsity` of their matrices'
    entries. A tensor keeps the rows whose norm and share of positive signs are both within their
    radius, in deviations, of the median; all of them if there are none. A client's weight is its
    mean over the coordinates, so it is excluded only if every tensor rejects it.
    """

    claims = ("anonymous", "robust", "size_free")

    def __init__(
        self, sparsity: BelowOne = 0.3, norm_radius: Positive = 1.0, sign_radius: Positive = 1.0
    ) -> None:
        self.sparsity, self.norm_radius, self.sign_radius = sparsity, norm_radius, sign_radius

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        norms, layout = row_norms(updates.deltas), context.layout
        rows = scale_rows(updates.deltas, clipping_scales(norms, lower_median(norms)))
        tensors = matrices = [slice(0, rows.shape[1])]
        if layout is not None:
            tensors = [part for part in layout.slices.values() if part.stop > part.start]
            matrices = [layout.slices[name] for name, s in layout.shapes.items() if len(s) > 1]
        self._sparsify(rows, matrices)
        kept = np.array([self._passing(rows[:, part]) for part in tensors])
        means = [weighted_mean(rows[:, part], k) for part, k in zip(tensors, kept, strict=True)]
        context.log["tensors_kept"] = by_client(updates, kept.sum(axis=0))
        widths = np.array([part.stop - part.start for part in tensors])
        return Aggregate(torch.cat(means), (widths / kept.sum(axis=1)) @ kept)

    def _sparsify(self, rows: Tensor, matrices: list[slice]) -> None:
        total = sum(part.stop - part.start for part in matrices)
        if not self.sparsity or not total:
            return
        # The authors keep what exceeds the k-th largest, which is one entry fewer.
        count = max(1, int(total * (1 - self.sparsity)) - 1)
        for row, least in zip(rows, ranked_magnitudes(rows, total - count, matrices), strict=True):
            for part in matrices:
                row[part].mul_(row[part].abs().ge_(least))

    def _passing(self, rows: Tensor) -> np.ndarray:
        def sign_counts(block: slice) -> Tensor:
            signs = rows[:, block].sign().float()
            return torch.stack([signs.sum(dim=1), signs.abs_().sum(dim=1)]).double()

        net, nonzero = torch.stack(map_column_blocks(rows, sign_counts)).sum(dim=0).cpu().numpy()
        passing = median_z_scores(row_norms(rows)) < self.norm_radius
        passing &= median_z_scores((1 + net / nonzero.clip(min=1)) / 2) < self.sign_radius
        return passing if passing.any() else ~passing
