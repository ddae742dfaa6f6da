"""Whole rounds on MNIST, without evaluation: python -m benchmarks.rounds [A B C D]"""

import argparse
from collections.abc import Callable

import byzlab
from benchmarks.baselines import byzfl_round, plain_loop_round
from benchmarks.timing import against_goal, describe_machine, median_seconds
from byzlab.data.download import resolve_data_dir

GOALS = {"A": 60, "B": 25, "C": 15, "D": 3}
# Clients, attackers, and the model's name here and in ByzFL.
ROBUST_SGD = {
    "A": (100, 20, "mlp", "fc_mnist"),
    "B": (25, 5, "mlp", "fc_mnist"),
    "C": (17, 4, "cnn", "cnn_mnist"),
}
WORKER_MOMENTUM = (
    "local.steps=1 local.batch_size=25 local.lr=1 server.lr=0.1 local.momentum=0.9 "
    "local.damped=true local.keep_state=true attack=alie attack.z=1.5 pre=nnm "
    "aggregator=trimmed_mean"
)
MUDHOG = (
    "dataset.resize=32 model=mudhog_mnist partition=dirichlet num_clients=40 local.epochs=4 "
    "local.batch_size=128 local.drop_last=true local.lr=0.01 local.momentum=0.5 "
    "local.keep_state=true aggregator=mudhog aggregator.warmup=0"
)


def contenders(workload: str, device: str) -> dict[str, Callable[[], object]]:
    common = ["dataset=mnist", f"device={device}", "rounds=1000000", "eval_every=1000000"]
    if workload == "D":
        simulation = byzlab.build(common + MUDHOG.split())
        return {"baseline": plain_loop_round(simulation.workload.data), "byzlab": simulation.step}
    n, f, ours, theirs = ROBUST_SGD[workload]
    sizes = [f"num_clients={n}", f"num_byzantine={f}", f"model={ours}"]
    return {
        "baseline": byzfl_round(n, f, theirs, resolve_data_dir(None), device),
        "byzlab": byzlab.build(common + sizes + WORKER_MOMENTUM.split()).step,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(GOALS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    print(describe_machine(arguments.device))
    print("| Workload | Baseline, ms | byzlab, ms | Ratio | Goal |\n|---|---|---|---|---|")
    for workload in arguments.workloads:
        times = median_seconds(contenders(workload, arguments.device), arguments.turns)
        baseline, ours = times["baseline"], times["byzlab"]
        verdict = against_goal(baseline / ours, GOALS[workload])
        print(f"| {workload} | {baseline * 1e3:,.0f} | {ours * 1e3:,.1f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
