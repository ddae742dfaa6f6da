"""What a rule is told at a node of a graph: alone, or stacked with nodes like it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from byzlab.core.compiling import is_read_in_place
from byzlab.core.matrices import empty_matrix, take_rows
from byzlab.core.reach import Lent
from byzlab.core.run_length import RunLength
from byzlab.core.threads import kernel_map

Result = TypeVar("Result")

_LEAST_IN_A_STRIPE, _MOST_STRIPES = 1 << 20, 8  # elements of all the nodes' rows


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


class Combined(NamedTuple):
    rows: Tensor  # [k, d]: each node's new row, from the same origin as those it was given
    weights: np.ndarray | None = None  # [k, m]: each row's share; 0 excludes it


@dataclass(eq=False)
class Neighbourhoods:
    """k nodes that each hold m finite rows, in order of id, and are told the same f."""

    table: Tensor  # [n, d]: models, less the origin; a row is here once, however many hold it
    index: np.ndarray  # [k, m]: each node's rows
    own: np.ndarray  # [k]: the position of the node's own among them
    weights: np.ndarray  # [k, m]: mixing weights, which sum to 1
    sizes: np.ndarray  # [k, m]
    f: int
    round: int
    origin: Tensor | None = None  # [d] or [k, d]
    nodes: list[GraphNode] | None = None  # None outside a run

    def __post_init__(self) -> None:
        self.size = self.index.shape[1]
        self.is_neighbour = np.arange(self.size) != self.own[:, None]
        self._centres = self.index[~self.is_neighbour]
        self._is_in_place = is_read_in_place(self.table)

    @cached_property
    def own_rows(self) -> Tensor:
        return take_rows(self.table, self._centres)

    def distances(self) -> np.ndarray:
        """`[k, m]`: from the node's own row."""
        if self._is_in_place:
            from byzlab.kernels.neighbours import squared_offsets

            norms = np.sqrt(self._summed(squared_offsets))
        else:
            norms = torch.linalg.vector_norm(self._offsets, dim=2).numpy(force=True).astype(float)
        if np.isfinite(norms).all():
            return norms
        return self.distances() if self._widen() else np.nan_to_num(norms)

    def products(self) -> np.ndarray:
        """`[k, m, m]`: the inner products of the rows, less the node's own."""
        if self._is_in_place:
            from byzlab.kernels.neighbours import offset_products

            products = self._summed(offset_products)
        else:
            products = self._offsets.bmm(self._offsets.mT).numpy(force=True).astype(float)
            products = np.maximum(products, products.mT)  # Equal distances must stay equal.
        return products if np.isfinite(products).all() or not self._widen() else self.products()

    def moved(self, shares: np.ndarray, takes_signs: bool = False) -> Tensor:
        """Each node's own row, plus these `[k, m]` shares of the offsets, or of their signs."""
        if not self._is_in_place:
            offsets = self._offsets.sign() if takes_signs else self._offsets
            pulls = offsets.new_tensor(shares)[:, None].bmm(offsets)[:, 0]
            return pulls.add_(self.own_rows).to(self.table.dtype)
        from byzlab.kernels.neighbours import move

        rows = empty_matrix(len(shares), self.table)
        self._by_stripe(move, shares.astype(np.float32), takes_signs, rows.numpy())
        return rows

    def mixed(self, shares: np.ndarray) -> Combined:
        """A gossip step with these `[k, m]` weights. The node keeps what its neighbours leave."""
        shares = shares * self.is_neighbour
        kept = np.maximum(1 - shares.sum(axis=1, keepdims=True), 0)
        return Combined(self.moved(shares), np.where(self.is_neighbour, shares, kept))

    def averaged(self, weights: np.ndarray) -> Combined:
        """The rows' mean under these `[k, m]` weights; the node's own where all of them are 0."""
        scaled = weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300)
        shares = scaled / np.maximum(scaled.sum(axis=1, keepdims=True), 1)
        return Combined(self.moved(shares * self.is_neighbour), shares)

    @cached_property
    def _offsets(self) -> Tensor:
        return take_rows(self.table, self.index).sub_(self.own_rows[:, None])

    def _widen(self) -> bool:
        """Go on in float64, since an attacker's row has overflowed. False if it is already."""
        if not self._is_in_place and self._offsets.dtype == torch.float64:
            return False
        self._offsets = take_rows(self.table, self.index).double().sub_(self.own_rows[:, None])
        self._is_in_place = False
        return True

    def _by_stripe(self, kernel: Callable[..., Result], *more: object) -> list[Result]:
        width = self.table.shape[1]
        count = min(_MOST_STRIPES, 1 + self.index.size * width // _LEAST_IN_A_STRIPE)
        work = partial(kernel, self.table.numpy(), self.index, self._centres, *more)
        bounds = [at * width // count for at in range(count + 1)]
        return kernel_map(lambda ends: work(*ends), [*pairwise(bounds)])

    def _summed(self, kernel: Callable[..., np.ndarray]) -> np.ndarray:
        first, *others = self._by_stripe(kernel)
        with np.errstate(invalid="ignore"):  # The caller then tries float64.
            return sum(others, first)
