"""One round's mixing matrix, stored by its edges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from byzlab.errors import InputError

_MOST_EDGES = 2_000_000


def check_edges(count: float) -> None:
    if count > _MOST_EDGES:
        raise InputError(
            f"the topology has about {count:,.0f} edges, past the limit of {_MOST_EDGES:,}"
        )


@dataclass(frozen=True, eq=False)
class Mixing:
    """An entry for each message and for each node's own model, by receiver and then by sender."""

    size: int  # the number of ids
    receivers: np.ndarray
    senders: np.ndarray
    weights: np.ndarray  # They sum to 1 for each receiver.

    @classmethod
    def of(
        cls, size: int, receivers: np.ndarray, senders: np.ndarray, weights: np.ndarray
    ) -> "Mixing":
        """From the messages. A node keeps for itself the weight that it gives no neighbour."""
        nodes, kept = np.arange(size), 1 - np.bincount(receivers, weights, size)
        receivers, senders = np.append(receivers, nodes), np.append(senders, nodes)
        order = np.lexsort((senders, receivers))
        weights = np.append(weights, kept.clip(min=0))
        return cls(size, receivers[order], senders[order], weights[order])

    @cached_property
    def is_message(self) -> np.ndarray:
        return self.receivers != self.senders

    @cached_property
    def degrees(self) -> np.ndarray:
        """How many others each node hears from."""
        return np.bincount(self.receivers, minlength=self.size) - 1

    def entries_of(self, nodes: np.ndarray) -> np.ndarray:
        """`[nodes, degree + 1]` positions, for nodes of one degree."""
        firsts = np.searchsorted(self.receivers, nodes)
        return firsts[:, None] + np.arange(self.degrees[nodes[0]] + 1)

    def count_from(self, is_counted: np.ndarray) -> np.ndarray:
        """For each node, how many of these others it hears from."""
        heard = self.receivers[is_counted[self.senders] & self.is_message]
        return np.bincount(heard, minlength=self.size)

    def weight_of(self, is_counted: np.ndarray) -> np.ndarray:
        """For each node, the weight that it gives these nodes."""
        return np.bincount(self.receivers, self.weights * is_counted[self.senders], self.size)
