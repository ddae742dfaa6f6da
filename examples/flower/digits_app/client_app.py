"""A node: it answers queries, and trains as it is told. With `poisoned=true`, it attacks.

Flower starts a process for each message, so only the handlers that need torch import it.
"""

from typing import Any

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from byzlab.flower import answer_queries

TRAINING_SAMPLES = 1437

app = ClientApp()


def own_samples(context: Context) -> range:
    """Client i holds 2i + 1 shares of the training set."""
    client, num_clients = context.node_config["partition-id"], context.run_config["num-clients"]
    share = TRAINING_SAMPLES // num_clients**2
    return range(share * client**2, share * (client + 1) ** 2)


def is_poisoned(context: Context) -> bool:
    return context.node_config.get("poisoned", False)


def loss(state: dict[str, Any], batch_size: int | None, context: Context) -> float:
    from digits_app import task

    return task.mean_loss(state, task.shard(own_samples(context), is_poisoned(context)), batch_size)


answer_queries(app, size=lambda context: len(own_samples(context)), loss=loss)


@app.train()
def train(message: Message, context: Context) -> Message:
    from digits_app import task

    start, config = message.content["arrays"].to_torch_state_dict(), message.content["config"]
    settings = {key: config[key] for key in ("lr", "batch_size", "epochs")}
    print(f"Client {context.node_config['partition-id']} trains with {settings}", flush=True)
    data = task.shard(own_samples(context), is_poisoned(context))
    state, train_loss = task.train(start, data, **settings, seed=config["server-round"])
    arrays = ArrayRecord(task.boosted(start, state) if is_poisoned(context) else state)
    metrics = MetricRecord({"num-examples": len(data), "train_loss": train_loss})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)
