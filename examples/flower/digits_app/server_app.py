"""The server: a defence, a selector and a per-client table, in one strategy."""

import json

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp

import aggregators
from byzlab.flower import RobustStrategy
from digits_app import task

app = ServerApp()


def evaluate(server_round: int, arrays: ArrayRecord) -> MetricRecord:
    return MetricRecord({"accuracy": task.accuracy(arrays.to_torch_state_dict())})


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    torch.manual_seed(0)
    model = task.new_model()
    strategy = RobustStrategy(
        model,
        aggregators.create(config["aggregator"], f=config["f"]),
        selection=config["selection"],
        instructions={"name": "table", "clients": {0: {"batch_size": 8, "epochs": 6}}},
        num_clients=config["num-clients"],
        per_round=config["per-round"],
        query_timeout=config["timeout"],
    )
    result = strategy.start(
        grid,
        ArrayRecord(model.state_dict()),
        num_rounds=config["rounds"],
        timeout=config["timeout"],
        train_config=ConfigRecord({"lr": 0.1, "batch_size": 16, "epochs": 3}),
        evaluate_fn=evaluate,
    )
    for number, metrics in result.train_metrics_clientapp.items():
        print(json.dumps({"round": number, **metrics, **result.evaluate_metrics_serverapp[number]}))
