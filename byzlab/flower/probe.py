"""A probe that asks Flower nodes, with query messages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, RecordDict
from flwr.serverapp import Grid

from byzlab.flower import messages
from byzlab.flower.settings import Settings


@dataclass(frozen=True)
class NodeProbe:
    grid: Grid
    nodes: Mapping[int, int]  # by client id
    round: int
    arrays: ArrayRecord
    batch_size: int
    settings: Settings
    reported_losses: Mapping[int, float]
    _sizes: dict[int, float] = field(default_factory=dict)  # the selector and policy may both ask

    def sizes(self, ids: Sequence[int]) -> np.ndarray:
        unasked = [client for client in ids if client not in self._sizes]
        content = RecordDict({messages.CONFIG: ConfigRecord({messages.ROUND: self.round})})
        cap = self.settings.size_cap
        sizes = self._ask(messages.SIZE_QUERY, content, unasked, messages.SIZE, cap)
        self._sizes.update(zip(unasked, np.where(sizes >= 0, sizes, np.nan), strict=True))
        return np.array([self._sizes[client] for client in ids], float)

    def losses(self, ids: Sequence[int], one_batch: bool = False) -> np.ndarray:
        config = ConfigRecord({messages.ROUND: self.round})
        if one_batch:
            config["batch_size"] = self.batch_size
        content = RecordDict({messages.ARRAYS: self.arrays, messages.CONFIG: config})
        return self._ask(messages.LOSS_QUERY, content, ids, messages.LOSS, self.settings.loss_cap)

    def last_losses(self, ids: Sequence[int]) -> dict[int, float]:
        return {c: self.reported_losses[c] for c in ids if c in self.reported_losses}

    def _ask(
        self, query: str, content: RecordDict, ids: Sequence[int], metric: str, cap: float | None
    ) -> np.ndarray:
        nodes = [self.nodes[client] for client in ids]
        answers = messages.ask(self.grid, query, content, set(nodes), self.settings.query_timeout)
        reports = [messages.number(answers.get(node, RecordDict()), metric, cap) for node in nodes]
        return np.array(reports, float)
