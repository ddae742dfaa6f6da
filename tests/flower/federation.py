"""Real ClientApps behind an in-memory Grid."""

from dataclasses import dataclass, field

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from torch import nn

import aggregators
from byzlab.flower import RobustStrategy, answer_queries


@dataclass
class Node:
    """Its training adds `shift` to every array. `tamper` edits the reply; `silent` ones hang."""

    client: object
    shift: object = 1.0
    size: float = 10
    loss: float = 1.0
    tamper: object = None
    silent: tuple = ()
    received: list = field(default_factory=list)
    loss_queries: list = field(default_factory=list)

    def __post_init__(self):
        self.app = ClientApp()
        answer_queries(self.app, lambda context: self.size, self._loss)
        self.app.train()(self._train)
        self.app.evaluate()(self._evaluate)

    def configs(self, kind="train"):
        return [dict(m.content["config"]) for m in self.received if m.metadata.message_type == kind]

    def _loss(self, state, batch_size, context):
        self.loss_queries.append((state, batch_size))
        return self.loss

    def _train(self, message, context):
        state = message.content["arrays"].to_torch_state_dict()
        shift = self.shift if callable(self.shift) else lambda tensor: self.shift
        trained = {name: (t + shift(t)).to(t.dtype) for name, t in state.items()}
        metrics = MetricRecord({"num-examples": self.size, "train_loss": self.loss})
        content = RecordDict({"arrays": ArrayRecord(trained), "metrics": metrics})
        if self.tamper:
            self.tamper(content)
        return Message(content, reply_to=message)

    def _evaluate(self, message, context):
        metrics = MetricRecord({"loss": self.loss, f"only-{self.client}": 1})
        return Message(RecordDict({"metrics": metrics}), reply_to=message)


class MemoryGrid(Grid):
    """Node ids lie beyond int64 and fall as client ids rise; replies come in reverse order."""

    set_run = run = create_message = push_messages = pull_messages = None

    def __init__(self, nodes):
        self.nodes, self._next_id = {}, 2**64 - 1
        for node in nodes:
            self.connect(node)

    def connect(self, node):
        self.nodes[self._next_id] = node
        self._next_id -= 1

    def disconnect(self, node):
        self.nodes = {key: other for key, other in self.nodes.items() if other is not node}

    def get_node_ids(self):
        return list(self.nodes)

    def send_and_receive(self, messages, *, timeout=None):
        replies = []
        for message in messages:
            node_id = message.metadata.dst_node_id
            node = self.nodes[node_id]
            node.received.append(message)
            if message.metadata.message_type in node.silent:
                continue
            config = {} if node.client is None else {"partition-id": node.client}
            try:
                replies.append(node.app(message, Context(1, node_id, config, RecordDict(), {})))
            except Exception as error:
                replies.append(Message(Error(2, str(error)), reply_to=message))
        return replies[::-1]


def zero_model():
    model = nn.Linear(2, 1)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    return model


def federate(nodes, defence="mean", rounds=1, model=None, after=None, config=None, **settings):
    """The result of a run. `after(round, grid)` is called between rounds, from round 0."""
    grid, model = MemoryGrid(nodes), model or zero_model()
    defence = aggregators.create(defence) if isinstance(defence, str) else defence
    settings = {"num_clients": len(nodes), "query_timeout": 0.01, **settings}
    return RobustStrategy(model, defence, **settings).start(
        grid,
        ArrayRecord(model.state_dict()),
        rounds,
        train_config=ConfigRecord({"lr": 0.1, "batch_size": 4} if config is None else config),
        evaluate_fn=after and (lambda number, arrays: after(number, grid)),
    )


def shifted(*shifts):
    return [Node(client, shift) for client, shift in enumerate(shifts)]


def value(result):
    """The one number that every array of the final model holds."""
    values = torch.cat([t.flatten() for t in result.arrays.to_torch_state_dict().values()])
    return values.unique().item()


def column(result, name):
    return [metrics[name] for metrics in result.train_metrics_clientapp.values()]
