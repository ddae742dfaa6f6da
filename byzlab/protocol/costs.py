"""Traffic and computation, per client and round."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

SCALAR_BYTES = 8  # a reported size or loss
COST_NAMES = ("bytes_read", "bytes_written", "local_computations")

Costs = dict[int, dict[str, int]]


def total_costs(costs: Costs) -> dict[str, int]:
    return {name: sum(client[name] for client in costs.values()) for name in COST_NAMES}


class CostMeter:
    """Bytes are counted from the client's side, and computations in FLOPs."""

    def __init__(self) -> None:
        self._totals: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0, 0])

    def charge(
        self, ids: Iterable[int], read: int = 0, written: int = 0, flops: np.ndarray | int = 0
    ) -> None:
        clients = ids.tolist() if isinstance(ids, np.ndarray) else list(map(int, ids))
        each = flops.tolist() if isinstance(flops, np.ndarray) else [flops] * len(clients)
        for client, spent in zip(clients, each, strict=True):
            totals = self._totals[client]
            totals[0] += read
            totals[1] += written
            totals[2] += spent

    def read(self) -> Costs:
        read, written, flops = COST_NAMES
        return {c: {read: t[0], written: t[1], flops: t[2]} for c, t in self._totals.items()}


def finished_at(tensor: Any) -> float:
    """The clock's reading once this tensor is computed, which a GPU does in its own time."""
    if tensor.is_cuda:
        tensor.sum().item()
    return time.perf_counter()
