"""The messages of a round. Only forged ones are held for each edge, for a few nodes at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
from torch import Tensor

from byzlab.core.compiling import is_read_in_place
from byzlab.core.matrices import finite_rows, take_rows
from byzlab.core.updates import Updates
from byzlab.topology.mixing import Mixing
from byzlab.topology.network import Network

_COPIED_ELEMENTS = 1 << 19  # The copy of a group's rows stays in cache.
_IN_PLACE_ELEMENTS = 1 << 23
_GPU_ELEMENTS = 1 << 27


@dataclass(frozen=True)
class NodeGroup:
    """k nodes that are alike in their degree, their f and their honesty. Each has m senders."""

    nodes: np.ndarray  # [k]
    entries: np.ndarray  # [k, m]: positions in the round's `Mixing`
    senders: np.ndarray  # [k, m]: ids, in order, the node's own included
    weights: np.ndarray  # [k, m]
    own: np.ndarray  # [k]: the node's position among its senders
    f: int
    is_honest: bool
    rows: np.ndarray  # [k, m]: the senders' rows among all the nodes' models
    own_rows: np.ndarray  # [k]


def node_groups(
    network: Network, mixing: Mixing, models: Tensor, is_copied: bool
) -> list[NodeGroup]:
    """Set by sizes alone, so that results repeat. With `is_copied`, no rule reads rows in place."""
    alike = defaultdict(list)
    degrees, declared = mixing.degrees.tolist(), network.declared_f(mixing).tolist()
    for node in network.present.tolist():
        alike[degrees[node], declared[node], bool(network.is_honest[node])].append(node)

    def groups() -> Iterator[NodeGroup]:
        budget = _COPIED_ELEMENTS if models.is_cpu else _GPU_ELEMENTS
        budget = _IN_PLACE_ELEMENTS if is_read_in_place(models) and not is_copied else budget
        for (degree, f, is_honest), members in alike.items():
            height = max(1, budget // ((degree + 1) * models.shape[1]))
            for nodes in np.array_split(np.array(members), -(-len(members) // height)):
                entries = mixing.entries_of(nodes)
                senders = mixing.senders[entries]
                own = (senders == nodes[:, None]).argmax(axis=1)
                rows, own_rows = (np.searchsorted(network.present, v) for v in (senders, nodes))
                weights = mixing.weights[entries]
                yield NodeGroup(nodes, entries, senders, weights, own, f, is_honest, rows, own_rows)

    return list(groups())


class Inboxes:
    """What a group's nodes receive: rows of `table`, which begins with every node's model."""

    def __init__(
        self,
        group: NodeGroup,
        table: Tensor,
        starts: Tensor,
        reported: Updates,
        is_sound: np.ndarray,
    ) -> None:
        self.group, self.table, self._starts, self._reported = group, table, starts, reported
        self.index, self.sizes = group.rows.copy(), reported.sizes[group.rows]
        self._is_sound, self._used = is_sound, len(starts)

    def of(self, at: int) -> Updates:
        """A copy of one node's, less its model as the round began."""
        group, reported = self.group, self._reported
        rows, count = group.rows[at], group.rows.shape[1]
        return Updates(
            take_rows(self.table, self.index[at]).sub_(self._starts[int(group.own_rows[at])]),
            group.senders[at].copy(),
            self.sizes[at].copy(),
            group.weights[at].copy(),
            staleness=np.zeros(count, int),
            losses=reported.losses[rows],
            samples=reported.samples[rows],
            unreported=np.zeros(count, int),
            buffers={name: values[rows] for name, values in reported.buffers.items()},
        )

    def starts(self, positions: list[int] | EllipsisType = ...) -> Tensor:
        """A copy of the models that these nodes began the round with."""
        return take_rows(self._starts, self.group.own_rows[positions])

    def replace(self, nodes: np.ndarray | int, senders: np.ndarray, models: Tensor) -> None:
        """The table's spare rows take forged `[..., d]` models, for the inboxes' positions."""
        first, self._used = self._used, self._used + models.shape[:-1].numel()
        self.table[first : self._used].view_as(models).copy_(models)
        self.index[nodes, senders] = np.arange(first, self._used).reshape(models.shape[:-1])

    def are_sound(self) -> bool:
        """Whether every row is finite, with a size that is finite and not negative."""
        is_sound, forged = self._is_sound, self.table[len(self._starts) : self._used]
        if len(forged):
            is_sound = np.append(is_sound, finite_rows(forged))
        return bool((is_sound[self.index] & (self.sizes >= 0) & (self.sizes < np.inf)).all())
