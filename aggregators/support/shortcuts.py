"""Fast ways to run some shipped rules on many related inputs at once.

Each function gives None for any other rule, a subclass or a patched one included.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.edits import patches

from ..base import Aggregator
from ..bulyan import Bulyan, bulyan_picks
from ..kernels.distances import distances_from_gram, squared_distances
from ..kernels.means import weighted_mean
from ..kernels.order import coordinate_median, mean_near_median, mean_of_ranks, trimmed_mean
from ..krum import Krum
from ..meamed import MeaMed
from ..median import Median
from ..multi_krum import MultiKrum
from ..trimmed_mean import TrimmedMean


def on_each_group(rule: Aggregator, groups: Tensor, f: int) -> Tensor | None:
    """The rule's `[groups, width]` answers to `[groups, width, n]` problems."""
    kind, (count, width, n) = _kind(rule), groups.shape
    if kind not in (Median, TrimmedMean, MeaMed, Krum, MultiKrum, Bulyan):
        return None
    rows = groups.flatten(0, 1).T.contiguous()
    if kind is TrimmedMean:
        return trimmed_mean(rows, f).view(count, width)
    if kind is MeaMed:
        return mean_near_median(rows, n - f).view(count, width)
    medians = coordinate_median(rows).view(count, width)
    if kind is Median:
        return medians
    centred = groups.double() - medians[..., None]
    squared = distances_from_gram((centred.mT @ centred).cpu().numpy())
    if isinstance(rule, Krum):
        kept = rule.choose(squared, f)
        shares = groups.new_tensor(kept / kept.sum(axis=1, keepdims=True))
        return (groups @ shares[..., None])[..., 0]
    picks = torch.from_numpy(bulyan_picks(squared, f).nonzero()[1]).to(groups.device)
    picked = groups.gather(2, picks.view(count, 1, -1).expand(-1, width, -1))
    return mean_near_median(picked.flatten(0, 1).T, n - 4 * f).view(count, width)


def without_each_row(rule: Aggregator, rows: Tensor, f: int) -> Iterator[Tensor] | None:
    """The rule's answers with each row in turn left out, from one ordering or one Gram matrix."""
    kind, n = _kind(rule), len(rows)
    if kind in (Median, TrimmedMean):
        return _trimmed_without_each(rows, f if kind is TrimmedMean else (n - 2) // 2)
    if kind not in (Krum, MultiKrum, Bulyan):
        return None
    squared = squared_distances(rows)

    def without(row: int) -> Tensor:
        others = np.delete(np.arange(n), row)
        among = squared[np.ix_(others, others)]
        if isinstance(rule, Krum):
            return weighted_mean(rows, np.insert(rule.choose(among, f), row, False))
        return mean_near_median(rows, n - 1 - 4 * f, others[bulyan_picks(among[None], f)[0]])

    return map(without, range(n))


def _trimmed_without_each(rows: Tensor, trim: int) -> Iterator[Tensor]:
    """Leaving a value out removes the nearest one from the range that all n rows average."""
    n, kept = len(rows), len(rows) - 2 * trim - 1
    low, high = (mean_of_ranks(rows, range(rank, rank + 1)) for rank in (trim, n - trim - 1))
    without_low = mean_of_ranks(rows, range(trim + 1, n - trim))
    for row in rows:
        yield without_low - (row.clamp(low, high) - low) / kept


def _kind(rule: Aggregator) -> Any:
    return None if patches(type(rule)) or "aggregate" in vars(rule) else type(rule)
