"""Whole rounds beside a peer or a plain loop: python -m benchmarks.rounds [A B resnet20 ...]"""

import argparse
from collections.abc import Callable
from functools import partial

import byzlab
from benchmarks import baselines
from benchmarks.timing import describe_machine, median_seconds
from byzlab.data.download import resolve_data_dir
from byzlab.runs.simulation import Simulation

Contenders = dict[str, Callable[[], object]]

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
LENET = "dataset=mnist model=lenet local.steps=5"
_IMAGES = "dataset._target_=benchmarks.synthetic.images local.lr=0.01"
_TOKENS = "dataset._target_=benchmarks.synthetic.tokens num_clients=10 model=custom"
AGAINST_PLAIN_LOOP = {
    "D": "dataset=mnist dataset.resize=32 model=mudhog_mnist partition=dirichlet num_clients=40 "
    "local.epochs=4 local.batch_size=128 local.drop_last=true local.lr=0.01 local.momentum=0.5 "
    "local.keep_state=true aggregator=mudhog aggregator.warmup=0",
    "resnet20": f"{_IMAGES} model=resnet20 num_clients=6 local.steps=3",
    "resnet20_batch": f"{_IMAGES} model=resnet20 model.norm=batch num_clients=6 local.steps=3",
    "resnet18": f"{_IMAGES} model=resnet18 num_clients=2 local.steps=3",
    "resnet18_batch": f"{_IMAGES} model=resnet18 model.norm=batch num_clients=2 local.steps=3",
    "lstm": f"{_TOKENS} model._target_=benchmarks.synthetic.Recurrent",
    "transformer": f"{_TOKENS} model._target_=benchmarks.synthetic.Transformer",
    "lazy": "dataset=torch dataset.lazy=true model=lenet "
    "+dataset.train._target_=benchmarks.synthetic.LazyImages",
    "lora": "model=huggingface model.name=sentence-transformers/all-MiniLM-L6-v2 dataset=text "
    "dataset.path=text/imdb_5000.csv dataset.text_column=review "
    "dataset.label_column=sentiment dataset.max_length=32 "
    "num_clients=4 local.steps=2 local.batch_size=8",
}
PFL = (
    f"{_IMAGES} +dataset.samples=50000 num_clients=1000 per_round=50 local.batch_size=10 model=cnn "
    "model.channels=[32,64] model.kernel=3 model.pool=[false,true] model.channel_dropout=0.25 "
    "model.hidden=128 model.dropout=0.5"
)
WORKLOADS = [*ROBUST_SGD, *AGAINST_PLAIN_LOOP, "pfl", "dp_sgd", "evaluation", "digits"]


def contenders(workload: str, device: str) -> Contenders:
    """byzlab's are those whose names begin so."""

    def build(settings: str) -> Simulation:
        endless = [f"device={device}", "rounds=1000000", "eval_every=1000000"]
        return byzlab.build([*endless, *settings.split()])

    if workload in ROBUST_SGD:
        n, f, ours, theirs = ROBUST_SGD[workload]
        sizes = f"dataset=mnist num_clients={n} num_byzantine={f} model={ours}"
        peer = baselines.byzfl_round(n, f, theirs, resolve_data_dir(None), device)
        return {"ByzFL": peer, "byzlab": build(f"{sizes} {WORKER_MOMENTUM}").step}
    if workload == "pfl":
        return {"pfl": baselines.pfl_round(run := build(PFL)), "byzlab": run.step}
    if workload == "dp_sgd":
        opacus = partial(baselines.opacus_round, run := build(f"{LENET} algorithm=dp_sgd"))
        modes = {f"Opacus, {mode}": opacus(mode) for mode in ("hooks", "functorch", "ew", "ghost")}
        return modes | {"byzlab": run.step}
    if workload == "evaluation":
        return {"torch": baselines.plain_evaluation(run := build(LENET)), "byzlab": run.evaluate}
    if workload == "digits":
        run = build("eval_every=1 engine=batched")  # as in the default run, which is short
        return {"bare loop": baselines.bare_round(run), "byzlab": run.step}
    run = build(settings := AGAINST_PLAIN_LOOP[workload])
    found: Contenders = {"plain loop": baselines.plain_loop_round(run), "byzlab": run.step}
    if workload.startswith("resnet"):
        found["byzlab, bfloat16"] = build(f"{settings} precision=bfloat16").step
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=" ".join(WORKLOADS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print(describe_machine(arguments.device))
    print("| Workload | Fastest baseline | Its ms | Ours | ms | Ratio |\n" + "|---" * 6 + "|")
    for workload in arguments.workloads:
        times = median_seconds(contenders(workload, arguments.device), arguments.turns)
        ours = [name for name in times if name.startswith("byzlab")]
        peer = min(times.keys() - ours, key=times.__getitem__)
        for name in ours:
            figures = f"{times[peer] * 1e3:,.1f} | {name} | {times[name] * 1e3:,.1f}"
            print(
                f"| {workload} | {peer} | {figures} | {times[peer] / times[name]:.2f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
