"""The messages of a round, for a few nodes at a time, so that no matrix has a row for each edge."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from byzlab.core.matrices import empty_matrix
from byzlab.core.updates import Updates
from byzlab.topology.mixing import Mixing
from byzlab.topology.network import Network

_CPU_ELEMENTS = 1 << 19  # A group's rows stay in cache.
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
    own_rows: Tensor | slice  # [k]; a slice where they are consecutive, which saves copying them

    def write_sums(self, bases: Tensor, steps: Tensor, out: Tensor) -> None:
        """Each node's row of `out` becomes its row of `bases`, plus its step."""
        if isinstance(own := self.own_rows, slice):
            torch.add(bases[own], steps, out=out[own])
        else:
            out.index_copy_(0, own, bases.index_select(0, own).add_(steps))


def node_groups(network: Network, mixing: Mixing, like: Tensor) -> list[NodeGroup]:
    """Set by sizes alone, so that results repeat. `like` is one model."""
    alike = defaultdict(list)
    degrees, declared = mixing.degrees.tolist(), network.declared_f(mixing).tolist()
    for node in network.present.tolist():
        alike[degrees[node], declared[node], bool(network.is_honest[node])].append(node)

    def groups() -> Iterator[NodeGroup]:
        budget = _CPU_ELEMENTS if like.is_cpu else _GPU_ELEMENTS
        for (degree, f, is_honest), members in alike.items():
            height = max(1, budget // ((degree + 1) * len(like)))
            for nodes in np.array_split(np.array(members), -(-len(members) // height)):
                entries = mixing.entries_of(nodes)
                senders = mixing.senders[entries]
                own = (senders == nodes[:, None]).argmax(axis=1)
                rows, own_rows = (np.searchsorted(network.present, v) for v in (senders, nodes))
                index = _as_index(own_rows, like.device)
                weights = mixing.weights[entries]
                yield NodeGroup(nodes, entries, senders, weights, own, f, is_honest, rows, index)

    return list(groups())


def _as_index(rows: np.ndarray, device: torch.device) -> Tensor | slice:
    first, last = int(rows[0]), int(rows[-1])
    is_run = last - first == len(rows) - 1
    return slice(first, last + 1) if is_run else torch.from_numpy(rows).to(device)


class Inboxes:
    """What a group's nodes receive, less each node's origin. Attackers write into it."""

    def __init__(
        self,
        group: NodeGroup,
        models: Tensor,
        origins: Tensor,
        reported: Updates,
        is_sound: np.ndarray,
    ) -> None:
        rows = group.rows
        index, own = torch.from_numpy(rows).to(models.device), group.own_rows
        self.group = group
        self.origins = origins[own] if isinstance(own, slice) else origins.index_select(0, own)
        gathered = torch.index_select(
            models, 0, index.view(-1), out=empty_matrix(rows.size, models)
        )
        self.rows = gathered.view(*rows.shape, -1).sub_(self.origins[:, None])  # [k, m, d]
        self.sizes, self.losses = reported.sizes[rows], reported.losses[rows]
        self.samples = reported.samples[rows]
        self.buffers = {name: values[index] for name, values in reported.buffers.items()}
        self.is_sound = is_sound[rows]  # [k, m]: whether a row is finite

    def check_again(self) -> None:
        """After attackers have written."""
        buffers = {name: values.flatten(0, 1) for name, values in self.buffers.items()}
        every = Updates.of(self.rows.flatten(0, 1), buffers=buffers, sizes=self.sizes.ravel())
        self.is_sound = every.well_formed().reshape(self.sizes.shape)

    def of(self, at: int) -> Updates:
        """One node's, as a view."""
        senders = self.group.senders[at]
        return Updates(
            self.rows[at],
            senders.copy(),
            self.sizes[at],
            self.group.weights[at].copy(),
            staleness=np.zeros_like(senders),
            losses=self.losses[at],
            samples=self.samples[at],
            unreported=np.zeros_like(senders),
            buffers={name: values[at] for name, values in self.buffers.items()},
        )
