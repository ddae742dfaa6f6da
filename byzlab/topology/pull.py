"""Fresh random peers in every round."""

from dataclasses import dataclass

import numpy as np

from byzlab.config.ranges import PositiveCount
from byzlab.errors import InputError
from byzlab.topology.mixing import Mixing, check_edges


@dataclass(frozen=True)
class Pull:
    """Each round, each node asks `peers` others for their models, and weights all equally.

    El Mrini, Farhadkhani and Guerraoui, arXiv:2510.08311.
    """

    peers: PositiveCount = 6

    def draw(self, size: int, present: np.ndarray, rng: np.random.Generator) -> Mixing:
        count, peers = len(present), self.peers
        if peers >= count:
            raise InputError(f"topology.peers = {peers}, but a node has {count - 1} others")
        check_edges(count * peers)
        drawn = np.stack([rng.choice(count - 1, peers, replace=False) for _ in range(count)])
        drawn += drawn >= np.arange(count)[:, None]  # Nobody draws itself.
        weights = np.full(drawn.size, 1 / (peers + 1))
        return Mixing.of(size, present.repeat(peers), present[drawn.ravel()], weights)
