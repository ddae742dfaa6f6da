"""The two ends between which federated learning lies: no sharing, and all the data in one place."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from byzlab.core.layout import ModelState
from byzlab.engines.workload import Workload
from byzlab.protocol.messages import AskLosses, Evaluate, Message, Train, Trained
from byzlab.protocol.pool import Pool, Posted
from byzlab.protocol.transport import Transport


class Isolated(Pool):
    """`baseline=local`: each client trains and is tested on its own model, whatever it is sent."""

    def __init__(
        self, num_clients: int, transport: Transport, headline: str, initial: ModelState
    ) -> None:
        super().__init__(num_clients, transport, headline)
        self._models = dict.fromkeys(self.ids, initial)

    def send(self, message: Message) -> list[Any]:
        send = super().send
        if isinstance(message, AskLosses):
            alone = (replace(message, clients=[c], model=self._models[c]) for c in message.clients)
            return [report for question in alone for report in send(question)]
        return send(message)

    def post(self, message: Message) -> Posted:
        if isinstance(message, Train | Evaluate):
            message = replace(message, model={c: self._models[c] for c in message.clients})
        return super().post(message)

    def gather(self, posted: Posted) -> list[Any]:
        replies = super().gather(posted)
        for reply in replies:
            if isinstance(reply, Trained):
                self._models |= reply.updates.trained_models(self._models)
        return replies

    def state_dict(self) -> dict[str, Any]:
        models = {c: (model.weights, dict(model.buffers)) for c, model in self._models.items()}
        return {**super().state_dict(), "models": models}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._models |= {client: ModelState(*model) for client, model in state["models"].items()}


def pool_data(workload: Workload, clients: list[int]) -> Workload:
    """`baseline=global`: the first of these clients holds all their training samples."""
    # Test shards and groups follow from the shards, so settle them before those change.
    _ = workload.data.test_shards
    data = copy(workload.data)
    data.shards = list(data.shards)
    data.shards[clients[0]] = np.concatenate([data.shards[client] for client in clients])
    return replace(workload, data=data)
