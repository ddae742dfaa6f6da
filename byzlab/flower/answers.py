"""The ClientApp's side of the queries."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from byzlab.errors import InputError
from byzlab.flower import records

if TYPE_CHECKING:
    from torch import Tensor


def answer_queries(
    app: ClientApp,
    size: Callable[[Context], int] | None = None,
    loss: Callable[[dict[str, "Tensor"], int | None, Context], float] | None = None,
) -> None:
    """Have `app` tell the strategy its `partition-id` and, when asked, its size and loss.

    `size(context)` counts the node's training samples. `loss(state_dict, batch_size, context)` is
    that model's mean training loss on one batch, or on everything if `batch_size` is None.
    """

    @app.query(records.ID_QUERY)
    def tell_id(query: Message, context: Context) -> Message:
        client = context.node_config.get(records.CLIENT_ID)
        if type(client) is not int:
            raise InputError(f"start this SuperNode with --node-config '{records.CLIENT_ID}=N'")
        return _reply(query, records.CLIENT_ID, client)

    @app.query(records.SIZE_QUERY)
    def tell_size(query: Message, context: Context) -> Message:
        if size is None:
            raise InputError("the strategy asks for sizes: pass size= to answer_queries")
        return _reply(query, records.SIZE, size(context))

    @app.query(records.LOSS_QUERY)
    def tell_loss(query: Message, context: Context) -> Message:
        if loss is None:
            raise InputError("the strategy asks for losses: pass loss= to answer_queries")
        import torch  # Flower's own conversion fails unless torch has been imported.

        arrays = query.content.array_records[records.ARRAYS]
        state = {name: torch.from_numpy(array.numpy()) for name, array in arrays.items()}
        asked = query.content.config_records[records.CONFIG].get("batch_size")
        batch_size = asked if isinstance(asked, int) else None
        return _reply(query, records.LOSS, loss(state, batch_size, context))


def _reply(query: Message, name: str, value: float) -> Message:
    metrics = MetricRecord({name: float(value)})
    return Message(RecordDict({records.METRICS: metrics}), reply_to=query)
