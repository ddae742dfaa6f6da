"""FreqFed.

Fereidooni, Pegoraro, Rieger, Dmitrienko and Sadeghi, "FreqFed: A Frequency Analysis-Based Approach
for Mitigating Poisoning Attacks in Federated Learning", NDSS 2024.
"""

from functools import cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from byzlab.core.layout import Layout
from byzlab.core.threads import parallel_map
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Aggregate, Context

from .base import Aggregator, HonestMajority, by_client, outlier_verdicts
from .kernels.clusters import majority_cluster
from .kernels.distances import cosines_from_gram, gram
from .kernels.means import weighted_mean


class FreqFed(HonestMajority, Aggregator):
    """The mean of HDBSCAN's majority, by cosines between the rows' low frequencies. Needs n > 2f.

    Each tensor is an h x w matrix, of whose DCT-II the coefficients with i + j <= min(h, w) // 2
    count. A bare row gives the lower half of its own. Nothing bounds a kept row's length.
    """

    claims = ("anonymous", "size_free", "unanimous")

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        rows, on_host = updates.deltas, updates.deltas.cpu()  # torch has no DCT.
        spectra = parallel_map(lambda row: _spectrum(row, context.layout), on_host, on_host.device)
        distances = 1 - cosines_from_gram(gram(torch.stack(spectra)))
        context.log["scores"] = by_client(updates, np.median(distances, axis=1))
        kept = majority_cluster(distances)
        kept |= not kept.any()
        return Aggregate(weighted_mean(rows, kept), kept, outlier_verdicts(kept))


def _spectrum(row: Tensor, layout: Layout | None) -> Tensor:
    values = row.to(torch.promote_types(row.dtype, torch.float32))
    values = values / (max(-values.min(), values.max()) or 1)  # A huge row's sums would overflow.
    if layout is None:
        return torch.from_numpy(dct(values.numpy(), norm="ortho")[: len(row) // 2 + 1].copy())
    tensors = [torch.atleast_1d(t).numpy() for t in layout.unflatten(values).values() if t.numel()]
    return torch.from_numpy(np.concatenate([_low(t.reshape(len(t), -1)) for t in tensors]))


def _low(matrix: np.ndarray) -> np.ndarray:
    """The second transform runs only on what the first one keeps."""
    size = min(matrix.shape) // 2 + 1
    across = dct(matrix, axis=1, norm="ortho")[:, :size]
    return dct(across, axis=0, norm="ortho")[:size][_triangle(size)]


@cache
def _triangle(size: int) -> np.ndarray:
    return np.add.outer(range(size), range(size)) < size
