"""The programs in the manual of release b3707c3 still run, as they were written."""

import runpy
from pathlib import Path
from pkgutil import resolve_name

import pytest

import byzlab
from byzlab.config.composition import Composer

ATTACKED = ["num_byzantine=4", "rounds=3"]


def execute(block):
    exec(block, namespace := {})
    return namespace


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_every_packaged_target_still_resolves(documented):
    assert len(documented["targets"]) > 90
    for target in documented["targets"]:
        assert callable(resolve_name(target)), target


@pytest.mark.parametrize(
    "name",
    [
        "aggregators.Defence",
        "aggregators.kernels.distances.row_norms",
        "byzlab.data.dataset.Split",
        "byzlab.instructions.base.Policy",
        "byzlab.protocol.host.Host",
        "byzlab.protocol.messages.TrainAndShare",
        "byzlab.report.cli.main",
        "byzlab.runs.cli.main",
        "byzlab.worker.main",
    ],
)
def test_a_name_in_the_text_still_resolves(name):
    assert callable(resolve_name(name))


@pytest.mark.parametrize("rule", ["shortest", "reputation"])
def test_the_defences(rule, documented, run):
    summary = run(f"aggregator={rule}", "attack=gaussian", *ATTACKED, config_dir="mine").summary
    assert summary["accuracy"] > 0.5


def test_the_conformance_test(documented):
    runpy.run_path("mine/test_reputation.py")["test_conforms"]()


@pytest.mark.parametrize("attack", ["opposite", "drift"])
def test_the_attacks(attack, documented, run):
    attacked = run(f"attack={attack}", *ATTACKED, config_dir="mine")
    assert attacked.summary["model_sha256"] != run(*ATTACKED).summary["model_sha256"]


def test_the_scenario(documented, run):
    roles = run("scenario=mixed", "rounds=1", config_dir="mine").summary["roles"]
    assert sorted(roles.values()) == ["door"] * 2 + ["drift"] * 3


def test_the_client_subclass(documented):
    dimmed, plain = (
        byzlab.build(overrides).server.run_round().updates.deltas
        for overrides in (["client._target_=my_client.Dimmed"], ["engine=loop"])
    )
    assert (dimmed != plain).any(dim=1).tolist() == [True] * 5 + [False] * 15


def test_the_selector_and_the_instructions(documented):
    selector, table, function = documented["blocks"]["selection"]
    save("choosing.py", f"{selector}\n{function}")
    save("mine/instructions/mine.yaml", table)
    largest = byzlab.build(["selection._target_=choosing.Largest", "per_round=17"])
    assert largest.step()["selected"] == list(range(17))  # 1,437 = 17 x 72 + 3 x 71
    tabled = byzlab.build(["instructions=mine"], config_dir="mine").server.run_round()
    assert tabled.updates.samples[[0, 1, 5]].tolist() == [5 * 16, 72, 2 * 72]
    warming = ["instructions=callable", "instructions.function._target_=choosing.warm_up"]
    assert byzlab.build(warming).step() == byzlab.build(["local.lr=0.02"]).step()


def test_the_grid(documented):
    save("lab/experiment/paper.yaml", documented["blocks"]["sweeps"][0])
    assert len(Composer(["experiment=paper"], "lab").sweep()) == 36


def test_the_scripts(documented, capsys):
    blocks = documented["blocks"]
    assert execute(blocks["defences"][0])["delta"].shape == (100,)
    assert len(execute(blocks["running"][0])["runs"]) == 1
    assert execute(blocks["server"][0])["report"].round == 5
    assert execute(blocks["training"][0])["client"].get_L2_avg_grad() > 0
    execute(blocks["protocol"][0])
    assert capsys.readouterr().out.endswith("['hello']\n")


def test_the_report_script(documented, capsys):
    byzlab.run(["attack=alie", *ATTACKED, "results_dir=results/demo"])
    execute(documented["blocks"]["reports"][2])
    assert "ALIE" in capsys.readouterr().out
    assert Path("curves.png").exists()


WIRED = """
from aggregators.defence import from_config
from attacks.adversary import Adversary
from byzlab.protocol.host import Host
from byzlab.protocol.messages import Train
from clients import Population
from server import Server

calls = []

class MyServer(Server):
    def update_model(self):
        calls.append("server")
        return super().update_model()

class MyHost(Host):
    def set_up(self):
        replaced = self.register_handlers(Train, lambda m: calls.append("host") or replaced(m))

class MyPopulation(Population):
    def train(self, round_number, start, instructions):
        calls.append("population")
        return super().train(round_number, start, instructions)

class MyAdversary(Adversary):
    def craft(self, *arguments):
        calls.append("adversary")
        super().craft(*arguments)

def my_defence(aggregator, pre, f):
    calls.append("defence")
    return from_config(aggregator, pre, f)
"""


def test_every_wiring_key_takes_a_subclass(documented, run):
    save("wired.py", WIRED)
    parts = {key: f"My{key.title()}" for key in ("server", "host", "population", "adversary")}
    parts["defence"] = "my_defence"
    run("rounds=1", *(f"wiring.{key}._target_=wired.{name}" for key, name in parts.items()))
    assert resolve_name("wired.calls") == ["defence", "host", "population", "adversary", "server"]
