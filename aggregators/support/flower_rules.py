"""One round of a Flower strategy's aggregation, with no federation around it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import SimpleClientManager
from flwr.supercore.task_identity import TaskIdentity
from torch import Tensor

from byzlab.core.adoption import Adopted
from byzlab.core.layout import Layout
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.protocol.judgement import Context

Arrays = list[np.ndarray]
Replies = dict[int, tuple[Arrays, int, float]]  # by client: its model, its size and its loss

_TASK_IDS = "_task_id", "_run_id", "_node_id"
_QUORUMS = "min_available_nodes", "min_train_nodes", "min_available_clients", "min_fit_clients"


def flower_step(code: Adopted, updates: Updates, context: Context) -> Tensor:
    """Flower aggregates whole models, layer by layer, and answers with the next one."""
    rows = updates.deltas.detach()
    weights = torch.zeros_like(rows[0]) if context.weights is None else context.weights
    layout = context.layout or Layout.of_shapes({"weights": weights.shape})

    def arrays(vector: Tensor) -> Arrays:
        return [part.numpy().copy() for part in layout.unflatten(vector.cpu()).values()]

    sizes = [round(size) for size in updates.sizes.tolist()]
    each = zip(map(arrays, weights + rows), sizes, updates.losses.tolist(), strict=True)
    replies = dict(zip(updates.ids.tolist(), each, strict=True))
    with _as_server_app():
        made = code.told(context.f, initial_parameters=ndarrays_to_parameters(arrays(weights)))
        # A strategy waits for its quorum without end.
        if (least := max(getattr(made, name, 0) for name in _QUORUMS)) > len(rows):
            raise TooFewRows(f"{code.name} waits for {least} clients, but n = {len(rows)}")
        if hasattr(made, "aggregate_train"):
            answer = _by_messages(made, context.round, arrays(weights), replies)
        elif hasattr(made, "aggregate_fit"):
            answer = _by_proxies(made, context.round, arrays(weights), replies)
        else:
            answer = made([(model, size) for model, size, _ in replies.values()])
    if answer is None:  # Flower then keeps the model.
        return torch.zeros_like(weights)
    flat = torch.from_numpy(np.concatenate(answer, axis=None))
    if flat.shape != weights.shape:
        raise InputError(f"{code.name} returned {len(flat)} weights, not {len(weights)}")
    return flat.to(weights) - weights


def _by_messages(strategy: Any, number: int, start: Arrays, replies: Replies) -> Arrays | None:
    grid = SimpleNamespace(get_node_ids=lambda: list(replies))
    list(strategy.configure_train(number, ArrayRecord(start), ConfigRecord(), grid))
    size_key, messages = getattr(strategy, "weighted_by_key", "num-examples"), []
    for client, (model, size, loss) in replies.items():
        metrics = MetricRecord({size_key: size, "train_loss": loss})
        content = RecordDict({"arrays": ArrayRecord(model), "metrics": metrics})
        messages.append(Message(content, reply_to=Message(RecordDict(), client, "train")))
    record = strategy.aggregate_train(number, messages)[0]
    return None if record is None else record.to_numpy_ndarrays()


def _by_proxies(strategy: Any, number: int, start: Arrays, replies: Replies) -> Arrays | None:
    """Flower's older interface."""
    manager, results = SimpleClientManager(), []
    for client, (model, size, loss) in replies.items():
        proxy: Any = SimpleNamespace(cid=str(client), node_id=client)
        manager.register(proxy)
        fit = FitRes(Status(Code.OK, ""), ndarrays_to_parameters(model), size, {"train_loss": loss})
        results.append((proxy, fit))
    strategy.configure_fit(number, ndarrays_to_parameters(start), manager)
    parameters = strategy.aggregate_fit(number, results, [])[0]
    return None if parameters is None else parameters_to_ndarrays(parameters)


@contextmanager
def _as_server_app() -> Iterator[None]:
    """No `Message` can be made without a task's ids. The strategy's notes of progress are muted."""
    logger, ids = logging.getLogger("flwr"), {name: vars(TaskIdentity)[name] for name in _TASK_IDS}
    level = logger.level
    logger.setLevel(logging.ERROR)
    for name, value in ids.items():
        setattr(TaskIdentity, name, value or 1)
    try:
        yield
    finally:
        logger.setLevel(level)
        for name, value in ids.items():
            setattr(TaskIdentity, name, value)
