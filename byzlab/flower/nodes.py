"""Which Flower node is which client."""

import time
from collections import Counter
from collections.abc import Mapping

from flwr.app import RecordDict
from flwr.serverapp import Grid

from byzlab.errors import InputError
from byzlab.flower.records import CLIENT_ID, ID_QUERY, ask, logger, number

_POLL_SECONDS = 1.0


class NodeDirectory:
    """Maps stable client ids, 0 to `num_clients` - 1, to node ids, which change on restart.

    A node is asked once for its client id, unless `pinned` gives every node's. It holds that id
    for as long as it is connected. An id that is free and claimed twice goes to neither node.
    """

    def __init__(self, num_clients: int, pinned: Mapping[int, int] | None, timeout: float) -> None:
        self._ids, self._timeout = range(num_clients), timeout
        self._asks = pinned is None
        self._claims = dict(pinned or {})
        self._nodes: dict[int, int] = {}

    def gather(self, grid: Grid, count: int) -> dict[int, int]:
        """The connected clients' nodes, once there are `count` or the timeout has passed."""
        deadline = time.monotonic() + self._timeout
        self._refresh(grid)
        if len(self._nodes) < count:
            logger.info("Waiting for %d clients; %d are here", count, len(self._nodes))
        while len(self._nodes) < count and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL_SECONDS, left))
            self._refresh(grid)
        for node in grid.get_node_ids():
            if node in self._claims and self._nodes.get(self._claims[node]) != node:
                logger.warning("Node %d is left out: id %d is contested", node, self._claims[node])
        return dict(sorted(self._nodes.items()))

    def explain_absence(self) -> InputError:
        remedy = (
            f"each needs its own {CLIENT_ID} below {len(self._ids)} in --node-config, "
            "and a ClientApp that calls answer_queries"
            if self._asks
            else "none of those in node_ids is connected"
        )
        return InputError(f"no node joined within {self._timeout:g} s: {remedy}")

    def _refresh(self, grid: Grid) -> None:
        connected = set(grid.get_node_ids())
        if self._asks:
            self._identify(grid, connected - self._claims.keys())
        claims = {node: self._claims[node] for node in connected & self._claims.keys()}
        claimants = Counter(claims.values())
        self._nodes = {
            client: node
            for node, client in claims.items()
            if claimants[client] == 1 or self._nodes.get(client) == node
        }

    def _identify(self, grid: Grid, strangers: set[int]) -> None:
        for node, answer in ask(grid, ID_QUERY, RecordDict(), strangers, self._timeout).items():
            claim = number(answer, CLIENT_ID)
            if claim.is_integer() and int(claim) in self._ids:
                self._claims[node] = int(claim)
            else:
                last = self._ids[-1]
                logger.warning("Node %d is left out: id %g is not in 0 to %d", node, claim, last)
