"""Several receivers on a graph, shown to an attack as one `View`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.matrices import take_rows
from byzlab.core.moments import column_moments
from byzlab.core.randomness import Keys, normal_like
from byzlab.protocol.neighbourhoods import Neighbourhoods

from ..base import View


@dataclass
class Receivers:
    """k nodes that each hear a attackers. Where a view gives `[d]`, this gives `[k, 1, d]`."""

    honest: Neighbourhoods  # each node's honest rows, its own included
    nodes: list[int]
    attackers: np.ndarray  # [k, a]: ids
    attackers_rows: np.ndarray  # [k, a]: in the table
    attackers_weights: np.ndarray  # [k, a]
    keys: Keys
    origins: Tensor | None = None  # [k, 1, d]: what rows are measured from, if not the table's
    is_alone: bool = False  # It stands for one view, and gives `[d]` as that does.
    log: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, view: "View | Receivers") -> "Receivers":
        if isinstance(view, Receivers):
            return view
        updates, rows, ours = view._updates, view._honest_rows[None], view._rows[None]
        own = np.array([view.honest_ids.index(view.receiver)])
        weights, sizes = updates.multipliers, updates.sizes[rows]
        honest = Neighbourhoods(updates.deltas, rows, own, weights[rows], sizes, 0, view.round)
        attackers = updates.ids[ours], ours, weights[ours]
        return cls(honest, [view.receiver], *attackers, view.keys, is_alone=True)

    @property
    def n(self) -> int:
        return self.honest.size + len(self.ids)

    @property
    def ids(self) -> np.ndarray:
        return self.attackers.T

    @property
    def own(self) -> Tensor:
        return self._shown(take_rows(self.honest.table, self.attackers_rows))

    @property
    def neighbours(self) -> np.ndarray:
        """The table's rows of each node's honest neighbours; its own, if it has none."""
        index, is_neighbour = self.honest.index, self.honest.is_neighbour
        return index[is_neighbour].reshape(len(index), -1) if is_neighbour.any() else index

    def honest_moments(self, among: np.ndarray | None = None) -> tuple[Tensor, Tensor]:
        rows = self.honest.index if among is None else among
        mean, deviation = column_moments(self.honest.table, rows[:, None])
        return self._shown(mean), deviation[0, 0] if self.is_alone else deviation

    def drawn_from(self, rows: np.ndarray) -> Tensor:
        """For each node, one of its rows at random."""
        drawn = [self._rng(at, self.attackers[at, 0]).choice(own) for at, own in enumerate(rows)]
        return self._shown(take_rows(self.honest.table, np.array(drawn)[:, None]))

    def moved(self, shares: np.ndarray) -> Tensor:
        """Each node's own row, plus these shares of the way to its honest neighbours'."""
        return self._shown(self.honest.moved(shares)[:, None])

    def noise(self) -> Tensor:
        like, (k, a) = self.honest.table[0], self.attackers.shape
        rngs = (self._rng(at, client) for at in range(k) for client in self.attackers[at])
        return torch.stack([normal_like(like, rng) for rng in rngs]).view(k, a, -1)

    def zeros(self) -> Tensor:
        return self.honest.table.new_zeros(len(self.nodes), 1, self.honest.table.shape[1])

    def _rng(self, at: int, client: int) -> np.random.Generator:
        return self.keys.rng("craft", client, self.honest.round, self.nodes[at])

    def _shown(self, rows: Tensor) -> Tensor:
        if self.is_alone:
            return rows[0, 0]
        return rows if self.origins is None else rows.sub_(self.origins)
