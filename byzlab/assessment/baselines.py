"""The two ends between which federated learning lies: no sharing, and all the data in one place."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from byzlab.core.layout import ModelState
from byzlab.core.pool import HeldOut, Models, Scores, trained_models
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.engines.workload import Workload
from byzlab.protocol.federation import Federation
from byzlab.protocol.transport import Transport


class Isolated(Federation):
    """`baseline=local`: each client trains and is tested on its own model, whatever it is sent."""

    def __init__(self, num_clients: int, transport: Transport, initial: ModelState) -> None:
        super().__init__(num_clients, transport)
        self._initial = initial
        self._models: dict[int, ModelState] = {}

    def train(
        self, round_number: int, start: Models, instructions: Mapping[int, Instruction]
    ) -> Updates:
        own = self._own(list(instructions))
        updates = super().train(round_number, own, instructions)
        self._models |= trained_models(updates, own)
        return updates

    def report_losses(
        self, round_number: int, ids: Sequence[int], state: ModelState, batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        report, own = super().report_losses, self._own(ids)
        reports = [report(round_number, [client], own[client], batch_size) for client in ids]
        losses, samples = zip(*reports, strict=True)
        return np.concatenate(losses), np.concatenate(samples)

    def test(self, ids: Sequence[int], state: Models, split: HeldOut = "test") -> Scores:
        return super().test(ids, self._own(ids), split)

    def state_dict(self) -> dict[str, Any]:
        models = {c: (model.weights, dict(model.buffers)) for c, model in self._models.items()}
        return {**super().state_dict(), "models": models}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._models = {client: ModelState(*model) for client, model in state["models"].items()}

    def _own(self, ids: Sequence[int]) -> dict[int, ModelState]:
        return {client: self._models.get(client, self._initial) for client in ids}


def pool_data(workload: Workload, clients: list[int]) -> Workload:
    """`baseline=global`: the first of these clients holds all their training samples."""
    # Test shards and groups follow from the shards, so settle them before those change.
    _ = workload.data.test_shards
    data = copy(workload.data)
    data.shards = list(data.shards)
    data.shards[clients[0]] = np.concatenate([data.shards[client] for client in clients])
    return replace(workload, data=data)
