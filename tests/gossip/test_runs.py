"""Whole gossip runs: what they report, store and refuse."""

import json
from dataclasses import dataclass, replace

import pytest
import torch

import byzlab
from aggregators import create
from byzlab import InputError
from byzlab.config.composition import compose_config
from byzlab.config.options import option_names
from byzlab.instructions.base import Briefing
from byzlab.runs.assembly import assemble
from byzlab.runs.gossip_support import refuse_settings
from byzlab.store.caveats import warnings_of


def test_accuracy_is_the_honest_nodes_own(build):
    simulation = build("topology=ring", "partition=sorted", "attack=ipm", "topology.attackers=[3]")
    row, test = simulation.step(), simulation.workload.data.dataset.test
    honest = [0, 1, 2, 4, 5, 6, 7]
    weights = torch.stack([simulation.server.model_of(node).weights for node in honest])

    def accuracy(flat):
        logits = test.inputs.flatten(1) @ flat[:640].view(10, 64).T + flat[640:]
        return (logits.argmax(dim=1) == test.labels).double().mean().item()

    own = list(map(accuracy, weights))
    assert row["node_accuracy"] == [*own[:3], None, *own[3:]]
    assert row["accuracy"] == pytest.approx(sum(own) / 7)
    assert row["worst_node_accuracy"] == min(own)
    assert row["averaged_model_accuracy"] == accuracy(weights.mean(dim=0)) != row["accuracy"]
    assert row["consensus_distance"] == pytest.approx(weights.var(dim=0, correction=0).sum().item())
    assert row["bytes_written"] == row["bytes_read"] == 16 * 650 * 4


def test_the_summary(run, small):
    attack = "attack=gaussian", "attack.std=10", "topology.attackers=[4,5]"
    summary = run(*small[:4], "topology=octopus", "aggregator=ios", *attack).summary
    assert summary["true_f"] == [1, 1, 0, 0, None, None, 0, 0]
    assert summary["declared_f"] == [1, 1, 1, 1, None, None, 0, 0]
    assert len(summary["edges"]) == 10
    # Nodes 2 and 3 each drop one of their honest neighbours, of the 16 that honest nodes have.
    assert (summary["detection_recall"], summary["false_alarm_rate"]) == (1, 2 / 16)
    assert not warnings_of(summary)
    alone = run(*small, "topology=octopus", "baseline=local").summary
    own = [alone["node_accuracy"][node] for node in (0, 1, 2, 3, 6, 7)]
    assert summary["no_communication_accuracy"] == pytest.approx(sum(own) / 6)
    assert alone["bytes_written"] == 0


def test_a_cut_graph_is_refused_or_marked(run, small):
    given = *small, "topology=ring", "attack=ipm", "topology.attackers=[0,4]"
    with pytest.raises(InputError, match=r"disconnected without the attackers \[0, 4\]"):
        run(*given)
    summary = run(*given, "topology.allow_disconnected=true", "topology.true_f=true").summary
    assert summary["spectral_gap"] == 0
    split, told = warnings_of(summary)
    assert "2 parts" in split and "no real node knows" in told


def test_validation_is_the_honest_nodes_mean_on_all_held_out_samples(build):
    attacked = "attack=sign_flip", "topology.attackers=[3]", "partition=dirichlet"
    simulation = build("topology=ring", "evaluation.validation=0.2", *attacked)
    row, data = simulation.step(), simulation.workload.data
    held_out = data.dataset.train.take([i for s in data.validation_shards.values() for i in s])
    module, right = simulation.model(), []
    for node in (0, 1, 2, 4, 5, 6, 7):
        weights = simulation.server.model_of(node).weights
        torch.nn.utils.vector_to_parameters(weights, module.parameters())
        right.append(module(held_out.inputs).argmax(dim=1) == held_out.labels)
    assert row["validation_accuracy"] == pytest.approx(torch.stack(right).float().mean().item())


def test_one_diverged_node_counts_at_chance(build):
    simulation = build("topology=ring")
    state = simulation.state_dict()
    state["server"]["node_weights"][2] = torch.nan
    simulation.load_state_dict(state)
    row = simulation.step()
    assert (row["node_accuracy"][2], row["nodes_diverged"], simulation.done) == (0.1, 1, False)


def test_an_edited_edge_list_gives_a_new_run(run, tmp_path):
    given = "topology=edge_list", f"topology.path={tmp_path / 'g.txt'}", "num_clients=3", "rounds=1"
    (tmp_path / "g.txt").write_text("1 2\n2 3\n")
    path = run(*given)
    assert run(*given).reused and path.summary["node_names"] == ["1", "2", "3"]
    (tmp_path / "g.txt").write_text("1 2\n1 3\n")
    star = run(*given)
    assert star.path != path.path and star.summary["edges"] == [[0, 1], [0, 2]]


def test_a_continued_run_is_the_longer_one(run, small, tmp_path):
    given = *small[:3], "topology=torus", "aggregator=centered_clipping"
    longer = byzlab.resume(run(*given, "rounds=2").path, ["rounds=4"])
    whole = run(*given, "rounds=4", f"results_dir={tmp_path / 'whole'}")
    for field in ("rounds_sha256", "model_sha256", "no_communication_accuracy", "declared_f"):
        assert longer.summary[field] == whole.summary[field]


def test_balance_depends_on_the_runs_length(run, small):
    longer = byzlab.resume(run(*small, "topology=ring", "aggregator=balance").path, ["rounds=5"])
    assert longer.summary["length_changed"] == ["the rule first planned for 4 rounds"]


def test_regression_has_a_worst_node_too(run, tmp_path):
    (table := tmp_path / "t.csv").write_text(
        "x,y\n" + "".join(f"{i / 9},{i / 7}\n" for i in range(60))
    )
    data = "dataset=csv", f"dataset.path={table}", "dataset.label_column=y", "objective=regression"
    summary = run(*data, "topology=ring", "num_clients=4", "rounds=2").summary
    assert summary["worst_node_rmse"] == max(summary["node_rmse"]) > summary["rmse"]


@pytest.mark.parametrize(
    "setting",
    [
        *("per_round=4", "server=fedadam", "server.lr=0.5", "server.size_cap=5", "num_fake=2"),
        *("selection=afl", "schedule=asynchronous", "schedule.dropout=0.1", "resources=equal"),
        *("collection=secret_shared", "transport=grpc", "baseline=global", "log.norms=true"),
        *("evaluation.unseen=0.2", "finetune.epochs=1", "algorithm=scaffold", "algorithm=dp_sgd"),
        *("aggregator=dp_fedavg", "aggregator=flshield", "aggregator=crfl"),
        *("aggregator=flcert", "aggregator=lockdown", "repair=clp"),
    ],
)
def test_what_needs_a_server_is_refused_by_name(setting, build):
    with pytest.raises(InputError, match=setting):
        build("topology=ring", setting)


def test_what_gossip_has_never_heard_of_is_refused(build, monkeypatch):
    with pytest.raises(InputError, match="novelty=on"):
        refuse_settings(compose_config(["topology=ring"]) | {"novelty": "on"})

    @dataclass(frozen=True)
    class Greedy(type(create("mean").needs)):
        ensembles: int = 0

    monkeypatch.setattr(
        "byzlab.aggregators.defence.reduce", lambda *_: replace(Greedy(), ensembles=3)
    )
    with pytest.raises(InputError, match="ensembles"):
        build("topology=ring")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("aggregator=ios", "set a topology"),
        ("attack=dissensus num_byzantine=1", "set a topology"),
        ("attack=ipm num_byzantine=1 attack.reference=origin", "reference has no effect"),
        ("topology.attackers=[1]", "topology.attackers has no effect"),
        ("topology=ring aggregator=trimmed_mean f=2", "at node 0, which has 2 neighbours"),
        ("topology=ring topology.attackers=[20]", "nodes are 0 to 19"),
        ("topology=ring topology.attackers=[1] num_byzantine=2", "lists 1"),
        ("topology=ring topology.true_f=true f=1", "would ignore f"),
        ("topology=ring instructions=by_speed", "ask a server"),
        ("topology=ring aggregator=monna aggregator.trusted=2", "trusts itself"),
        ("topology=ring aggregator=fltrust aggregator.root_size=5", "root_size has no effect"),
        ("topology=ring baseline=local aggregator=median", "no node communicates"),
        ("topology=ring attack=ipm topology.attackers=[0] attack.victim=5", "no honest neighbour"),
        ("topology=pull attack=spectral num_byzantine=1", "needs a fixed graph"),
        ("topology=torus num_clients=7", "2 x 2"),
    ],
)
def test_mistakes_are_named(overrides, cause):
    with pytest.raises(InputError, match=cause):
        byzlab.build(overrides.split())


@pytest.mark.parametrize(
    ("group", "source", "blame"),
    [
        ("attack", "def Mine(honest, f):\n    return 1 / 0", "clients"),
        ("aggregator", "def Mine(rows):\n    return 1 / 0", "server"),
    ],
)
def test_a_failure_is_blamed_on_its_side(group, source, blame, run, small, mine, tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(
            *small,
            "topology=ring",
            "num_byzantine=1",
            f"{group}=mine",
            config_dir=mine(group, source),
        )
    [summary] = tmp_path.glob("results/*/summary.json")
    assert json.loads(summary.read_text())["blame"] == blame


QUICK = {
    "aggregator=deepsight": "aggregator.samples=8 aggregator.seeds=1",
    "aggregator=backdoor_indicator": "aggregator.epochs=1 aggregator.samples=8",
    "aggregator=crfl": "aggregator.vote.copies=0",
    "attack=a3fl": "attack.trigger.steps=1 attack.trigger.unlearning_steps=1",
    "attack=iba": "attack.trigger.steps=1",
    "attack=chameleon": "model=mlp attack.training.epochs=1",
    "attack=planner": "attack.horizon=2 attack.rehearsals=8",
    "attack=planner_backdoor": "attack.horizon=2 attack.rehearsals=8",
    "attack=search": "attack.rehearsals=8",
    "attack=search_backdoor": "attack.rehearsals=8",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        f"{group}={name}"
        for group in ("aggregator", "pre", "attack")
        for name in option_names(group)
        if name != "edge_case"
    ],
)
def test_every_option_runs_at_the_nodes_or_says_why_not(option, build, models):
    given = [
        option,
        *QUICK.get(option, "").split(),
        "topology=complete",
        "num_clients=7",
        "rounds=2",
    ]
    is_attack = option.startswith("attack")
    given += ["num_byzantine=2", "success.unpoisoned=false"] if is_attack else ["f=1"]
    try:
        simulation = build(*given, "local.steps=1", "eval_every=2")
    except InputError as error:
        assert "can't run at a node" in str(error)
        return
    rows = [simulation.step() for _ in range(2)]
    assert models(simulation).isfinite().all() and "accuracy" in rows[1]
    assert not any("skipped" in row or "defence_error" in row.get("attack", {}) for row in rows)


def test_the_ios_set_up_has_one_class_a_node_and_a_falling_rate():
    config = compose_config(["experiment=ios_castles", "aggregator=rsa", "attack=ipm"])
    simulation = assemble(config | {"dataset": compose_config([])["dataset"]})
    counts = simulation.workload.data.class_counts()[simulation.server.network.honest]
    assert ((counts > 0) == torch.eye(10).bool().numpy()).all()
    briefing = Briefing(9, None, [0], simulation.workload.default_instruction, None)
    assert simulation.server.policy.instruct(briefing)[0].lr == pytest.approx(0.3)
