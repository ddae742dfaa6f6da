"""Flower's nodes as one host: it turns the server's messages into queries, and replies back."""

from math import inf

import numpy as np
from flwr.app import ConfigRecord, RecordDict
from flwr.serverapp import Grid

from byzlab.flower import records
from byzlab.flower.model import GlobalModel
from byzlab.protocol import messages as protocol
from byzlab.protocol.handlers import Handlers


class NodeHost(Handlers):
    """Flower sends the training messages itself, so `Train` is answered from `trained`."""

    grid: Grid

    def __init__(self, model: GlobalModel, timeout: float) -> None:
        super().__init__()
        self.nodes: dict[int, int] = {}  # by client id
        self.trained: dict[int, RecordDict] = {}
        self._model, self._timeout = model, timeout
        self._sizes: dict[int, float] = {}  # The selector and the policy may both ask.
        self.handlers |= {
            protocol.Assign: self._on_describe,
            protocol.Describe: self._on_describe,
            protocol.Peers: lambda _: None,
            protocol.AskSizes: self._on_ask_sizes,
            protocol.AskLosses: self._on_ask_losses,
            protocol.Train: self._on_train,
        }

    def open_round(self, grid: Grid, nodes: dict[int, int]) -> None:
        self.grid, self.nodes, self._sizes, self.round = grid, nodes, {}, 0

    def _on_describe(self, message: protocol.Describe) -> protocol.Info:
        """Real nodes take no simulated time."""
        infos = [protocol.ClientInfo(client, None, 0, 0, 0, 0.0, inf) for client in message.clients]
        return protocol.Info(clients=message.clients, infos=infos)

    def _on_ask_sizes(self, message: protocol.AskSizes) -> protocol.Report:
        unasked = [client for client in message.clients if client not in self._sizes]
        content = RecordDict({records.CONFIG: ConfigRecord({records.ROUND: message.round})})
        sizes = self._ask(records.SIZE_QUERY, content, unasked, records.SIZE)
        self._sizes.update(zip(unasked, np.where(sizes >= 0, sizes, np.nan), strict=True))
        return message.report(sizes=np.array([self._sizes[client] for client in message.clients]))

    def _on_ask_losses(self, message: protocol.AskLosses) -> protocol.Report:
        config = ConfigRecord({records.ROUND: message.round})
        if message.batch_size is not None:
            config["batch_size"] = message.batch_size
        arrays = self._model.arrays(message.model)
        content = RecordDict({records.ARRAYS: arrays, records.CONFIG: config})
        losses = self._ask(records.LOSS_QUERY, content, message.clients, records.LOSS)
        return message.report(losses=losses, samples=np.zeros_like(losses))

    def _on_train(self, message: protocol.Train) -> protocol.Trained:
        updates = self._model.updates(self.trained, message.latest)
        return protocol.Trained(clients=list(self.trained), round=message.round, updates=updates)

    def _ask(self, query: str, content: RecordDict, ids: list[int], metric: str) -> np.ndarray:
        nodes = [self.nodes[client] for client in ids]
        answers = records.ask(self.grid, query, content, nodes, self._timeout)
        reports = [records.number(answers.get(node, RecordDict()), metric) for node in nodes]
        return np.array(reports, float)
