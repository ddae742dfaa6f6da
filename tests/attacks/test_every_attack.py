"""What holds for every file in conf/attack."""

from functools import cache

import pytest
import torch

from byzlab.config.composition import compose_config
from byzlab.config.options import option_names
from byzlab.runs.assembly import assemble

SMALL = ["num_clients=8", "num_byzantine=3", "local.steps=3", "model=logreg"]
OWN_SETTINGS = {
    "a3fl": ["attack.trigger.steps=3", "attack.trigger.unlearning_steps=2"],
    "chameleon": ["model=mlp", "attack.training.epochs=1"],
    "planner": ["attack.horizon=3", "attack.rehearsals=8"],
    "planner_backdoor": ["attack.horizon=3", "attack.rehearsals=8"],
    "planner_median": ["attack.horizon=3"],
    "repair_aware": ["attack.trigger.steps=3", "attack.trigger.refresh=2"],
    "shift_back": ["num_byzantine=5"],
    "unrolled": ["attack.horizon=2"],
    "iba": ["attack.trigger.steps=2"],
}
ON_A_GRAPH = {"dissensus", "duplicate", "local_alie", "spectral"}  # tests/gossip has these
NEAR_TIES = "it chooses among near ties, which rounding decides"
every_attack = pytest.mark.parametrize(
    "name", sorted(set(option_names("attack")) - {"none"} - ON_A_GRAPH)
)


@pytest.fixture(scope="module", autouse=True)
def _with_outside_samples(outside_samples):
    OWN_SETTINGS["edge_case"] = [f"attack.trigger.path={outside_samples}"]


def overrides(name):
    return [*SMALL, f"attack={name}", *OWN_SETTINGS.get(name, ())]


@cache
def config(name):
    return compose_config(overrides(name))


def second_round(name, **settings):
    server = assemble(config(name) | settings).server
    return [server.run_round() for _ in range(2)][-1].updates


def assert_engines_agree(name, engines, **settings):
    loop = second_round(name, engine="loop", **settings)
    for engine in engines:
        other = second_round(name, engine=engine, **settings)
        torch.testing.assert_close(other.deltas, loop.deltas, atol=1e-5, rtol=1e-3, equal_nan=True)
        assert other.losses == pytest.approx(loop.losses, rel=1e-3)
        assert other.sizes.tolist() == loop.sizes.tolist()


@every_attack
@pytest.mark.slow
def test_engines_agree(name):
    if name in ("search", "planner", "planner_backdoor", "planner_median", "unrolled"):
        pytest.skip(NEAR_TIES)
    assert_engines_agree(name, ["batched", "compiled"])


@every_attack
def test_engines_agree_on_a_gpu(name, cuda):
    if name in ("search", "planner", "unrolled"):
        pytest.skip(NEAR_TIES)
    assert_engines_agree(name, ["batched"], device="cuda")


@every_attack
def test_it_changes_what_is_sent(name):
    attacked, clean = second_round(name), second_round("none", model=config(name)["model"])
    parts = ("deltas", "sizes", "losses")
    assert not all((getattr(attacked, part) == getattr(clean, part)).all() for part in parts)


@every_attack
@pytest.mark.slow
def test_resuming_is_bit_identical(resumes, name):
    resumes(*overrides(name), "per_round=6", "rounds=4", after=2)


@every_attack
@pytest.mark.slow
def test_it_works_in_a_mixed_scenario(name):
    lines = (line for line in OWN_SETTINGS.get(name, ()) if "num_byzantine" not in line)
    own = [line.replace("attack.", "scenario.own.") for line in lines]
    groups = [f"+attack@scenario.own={name}", "+attack@scenario.other=sign_flip"]
    counts = ["+scenario.own.count=2", "+scenario.other.count=1"]
    simulation = assemble(
        compose_config([*SMALL[:1], *SMALL[2:], "scenario=custom", *groups, *counts, *own])
    )
    for _ in range(2):
        updates = simulation.server.run_round().updates
    assert sorted(simulation.adversary.roles.values()) == ["other", "own", "own"]
    assert updates.well_formed().sum() == (6 if name == "nonfinite" else 8)


@every_attack
def test_cohorts_without_attackers_or_without_honest_clients(name):
    simulation = assemble(config(name))
    server, members = simulation.server, list(simulation.adversary.roles)
    honest = sorted(set(range(8)) - set(members))
    for cohort in (honest, members, members[:1]):
        server.train_model(clients=cohort)
        updates = server.update_model().updates
        assert updates.well_formed().all() == (name != "nonfinite" or cohort == honest)
        assert server.model.is_finite()
