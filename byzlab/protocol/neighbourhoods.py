"""What a rule is told at a node of a graph: alone, or stacked with nodes like it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import suits_compiled
from byzlab.core.reach import Lent
from byzlab.core.run_length import RunLength


@dataclass(frozen=True)
class GraphNode(Lent):
    """The node that a rule runs at. Its own row is the one with this id."""

    id: int
    lr: float  # of its local training in this round
    _length: RunLength

    @property
    def rounds(self) -> int:
        """Of the whole run."""
        return self._length.read_by("the rule")


class Steps(NamedTuple):
    deltas: Tensor  # [k, d]
    weights: np.ndarray | None = None  # [k, m]: each row's share; 0 excludes it


@dataclass(eq=False)
class Neighbourhoods:
    """k nodes that each hold m finite rows, in order of id, and are told the same f."""

    rows: Tensor  # [k, m, d]: models, less the node's origin
    own: np.ndarray  # [k]: the position of the node's own row
    weights: np.ndarray  # [k, m]: mixing weights, which sum to 1
    sizes: np.ndarray  # [k, m]
    f: int
    round: int
    origins: Tensor | None = None  # [k, d]
    nodes: list[GraphNode] | None = None  # None outside a run
    is_centred: bool = False  # each node's own row is known to be zero

    @cached_property
    def is_neighbour(self) -> np.ndarray:
        return np.arange(self.rows.shape[1]) != self.own[:, None]

    @cached_property
    def own_rows(self) -> Tensor:
        k, m, d = self.rows.shape
        index = torch.from_numpy(np.arange(k) * m + self.own).to(self.rows.device)
        return self.rows.reshape(-1, d).index_select(0, index)

    @cached_property
    def offsets(self) -> Tensor:
        """`[k, m, d]`: each row less the node's own."""
        return self.rows if self.is_centred else self.rows - self.own_rows[:, None]

    def distances(self) -> np.ndarray:
        """`[k, m]`: from the node's own row."""
        norms = torch.linalg.vector_norm(self.offsets, dim=2).numpy(force=True)
        if not np.isfinite(norms).all() and self._widen():
            return self.distances()
        return np.nan_to_num(norms.astype(float))

    def products(self) -> np.ndarray:
        """`[k, m, m]`: the offsets' inner products."""
        products = _upper_products(self.offsets)
        if not np.isfinite(products).all() and self._widen():
            return self.products()
        return np.where(np.tri(products.shape[1], dtype=bool), products.mT, products)

    def mixed(self, shares: np.ndarray) -> Steps:
        """Each node's own row, moved by these `[k, m]` shares of the way to each neighbour's."""
        shares = shares * self.is_neighbour
        pulls = self.offsets.new_tensor(shares)[:, None].bmm(self.offsets)[:, 0]
        kept = (1 - shares.sum(axis=1, keepdims=True)).clip(min=0)
        deltas = (pulls if self.is_centred else pulls.add_(self.own_rows)).to(self.rows.dtype)
        return Steps(deltas, np.where(self.is_neighbour, shares, kept))

    def averaged(self, weights: np.ndarray) -> Steps:
        """The rows' mean under these `[k, m]` weights; zero where every weight is."""
        scaled = weights / weights.max(axis=1, keepdims=True).clip(min=1e-300)
        shares = scaled / scaled.sum(axis=1, keepdims=True).clip(min=1)
        return Steps(self.rows.new_tensor(shares)[:, None].bmm(self.rows)[:, 0], shares)

    def _widen(self) -> bool:
        """Go on in float64, since an attacker's row has overflowed. False if it is already."""
        if self.offsets.dtype == torch.float64:
            return False
        self.offsets = self.rows.double() - self.own_rows[:, None].double()
        return True


def _upper_products(stack: Tensor) -> np.ndarray:
    if not suits_compiled(stack[0], even_small=True):
        return stack.bmm(stack.mT).numpy(force=True).astype(float)
    from byzlab.kernels.gram import upper_products

    rows, width = np.arange(stack.shape[1]), stack.shape[2]
    return np.stack([upper_products(matrix, rows, 0, width) for matrix in stack.numpy()])
