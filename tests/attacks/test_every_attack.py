"""What holds for every file in conf/attack."""

from functools import cache

import pytest
import torch

from byzlab.config.composition import compose_config
from byzlab.config.options import option_names
from byzlab.runs.assembly import assemble

SMALL = ["num_clients=8", "num_byzantine=3", "local.steps=3", "model=logreg"]
every_attack = pytest.mark.parametrize("name", sorted(set(option_names("attack")) - {"none"}))


@cache
def config(name):
    return compose_config([*SMALL, f"attack={name}"])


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
def test_engines_agree(name):
    assert_engines_agree(name, ["batched", "compiled"])


@every_attack
def test_engines_agree_on_a_gpu(name, cuda):
    assert_engines_agree(name, ["batched"], device="cuda")


@every_attack
def test_it_changes_what_is_sent(name):
    attacked, clean = second_round(name), second_round("none")
    parts = ("deltas", "sizes", "losses")
    assert not all((getattr(attacked, part) == getattr(clean, part)).all() for part in parts)


@every_attack
def test_resuming_is_bit_identical(resumes, name):
    resumes(*SMALL, f"attack={name}", "per_round=6", "rounds=4", after=2)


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
