"""Top-k sparsification.

Stich, Cordonnier and Jaggi, "Sparsified SGD with Memory", NeurIPS 2018.
"""

from torch import Tensor

from byzlab.compression.base import Draws, Sparsifier


class TopK(Sparsifier):
    """Keeps the entries of largest magnitude, and sends their positions with them."""

    unbiased = False

    def positions(self, rows: Tensor, count: int, draws: Draws) -> Tensor:
        return rows.abs().topk(count, dim=1, sorted=False).indices.sort(dim=1).values
