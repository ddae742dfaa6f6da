"""A run's graph, with who is honest on it and what each node is told."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from byzlab.config.components import Node, build
from byzlab.core.randomness import Keys
from byzlab.core.reach import Lent
from byzlab.errors import Illegal, InputError
from byzlab.topology.mixing import Mixing
from byzlab.topology.pull import Pull
from byzlab.topology.settings import split_topology
from byzlab.topology.spectrum import HonestGraph
from byzlab.topology.weights import mixing_of, node_names


class Network(Lent):
    """It knows who attacks, so no defence is shown it."""

    def __init__(
        self,
        topology: Node,
        size: int,
        byzantine: Collection[int],
        f: int | None,
        num_byzantine: int,
        keys: Keys,
    ) -> None:
        self.settings, described = split_topology(topology)
        self.size, self._f, self._num_byzantine, self._keys = size, f, num_byzantine, keys
        absent = self.settings.absent or []
        self.present = np.setdiff1d(np.arange(size), absent)
        self.is_byzantine = np.isin(np.arange(size), list(byzantine))
        self.is_honest = np.isin(np.arange(size), self.present) & ~self.is_byzantine
        self.honest = np.flatnonzero(self.is_honest)
        if both := sorted(set(absent).intersection(byzantine)):
            raise InputError(f"node {both[0]} is absent and attacks: set topology.attackers")
        if not len(self.honest):
            raise InputError("a gossip run measures its honest nodes, and there are none")
        if self.settings.true_f and f is not None:
            raise InputError(f"topology.true_f would ignore f = {f}: set one of them")

        seed = keys.integer("topology") % 2**32
        graph = build(described, "topology", num_clients=size, n=size, seed=seed)
        self._pull = graph if isinstance(graph, Pull) else None
        self.names = list(range(size)) if self._pull else node_names(graph, size)
        self.fixed: Mixing | None = None  # None if the peers change from round to round
        if self._pull is None:
            self.fixed = mixing_of(graph, self.names, self.settings.weights, absent)
        elif self.settings.weights is not None:
            raise InputError("topology=pull weights its peers equally: leave out topology.weights")

    def mixing_in(self, round_number: int) -> Mixing:
        if self._pull is not None:
            return self._pull.draw(self.size, self.present, self._keys.rng("peers", round_number))
        assert self.fixed is not None
        return self.fixed

    def declared_f(self, mixing: Mixing) -> np.ndarray:
        """What each node's rule is told. Only under `true_f` does it depend on who attacks."""
        if self.settings.true_f:
            return mixing.count_from(self.is_byzantine)
        if self._f is not None:
            return np.full(self.size, self._f)
        # All the attackers may be its neighbours, but no rule survives half of those.
        most = np.where(mixing.degrees == 2, 1, (mixing.degrees - 1).clip(min=0) // 2)
        return np.minimum(self._num_byzantine, most)

    @cached_property
    def honest_graph(self) -> HonestGraph | None:
        return None if self.fixed is None else HonestGraph(self.fixed, self.is_honest)

    @cached_property
    def weakest_node(self) -> int:
        """The honest node that gives attackers the most weight; of equals, the least connected."""
        if self.fixed is None:
            raise Illegal("under topology=pull no node is the weakest: give the victim's id")
        exposure = self.fixed.weight_of(self.is_byzantine).round(12)
        order = np.lexsort((self.fixed.degrees[self.honest], -exposure[self.honest]))
        return int(self.honest[order[0]])

    def refuse_disconnected(self) -> None:
        graph = self.honest_graph
        if graph is None or graph.parts == 1 or self.settings.allow_disconnected:
            return
        attackers = np.flatnonzero(self.is_byzantine).tolist()
        without = f" without the attackers {_few(attackers)}" if attackers else ""
        moving = "place the attackers with topology.attackers, " if attackers else ""
        raise Illegal(
            f"the honest nodes are disconnected{without}: they fall into {graph.parts} parts, of "
            f"which one is {_few(graph.smallest_part)}. Choose a denser graph, {moving}or set "
            "topology.allow_disconnected=true"
        )


def _few(ids: list[int]) -> str:
    return f"[{', '.join(map(str, ids[:8]))}{', ...' * (len(ids) > 8)}]"
