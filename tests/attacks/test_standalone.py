import pytest
import torch

import aggregators
import attacks
from byzlab import InputError
from byzlab.config.options import option_names

HONEST = torch.tensor([[1.0, 0], [2, 2], [3, 4]])  # mean (2, 2), deviation (1, 2)


@pytest.mark.parametrize(
    ("name", "parameters", "row"),
    [
        ("alie", {"z": 1.5}, [3.5, 5]),
        ("ipm", {"epsilon": 2}, [-4, -4]),
        ("sign_flip", {"scale": 3}, [-6, -6]),
        ("free_rider", {}, [0, 0]),
    ],
)
def test_rows_follow_the_definition(name, parameters, row):
    honest = HONEST.clone()
    assert attacks.create(name, **parameters)(honest, 2).tolist() == [row, row]
    assert honest.equal(HONEST)


def test_attackers_may_bring_their_own_updates():
    own = torch.tensor([[1.0, 2], [3, 4]])
    assert attacks.create("sign_flip")(HONEST, 2, own=own).equal(-own)
    with pytest.raises(InputError, match="pass own="):
        attacks.create("alie_partial")(HONEST, 2)


def test_state_dicts_give_state_dicts_with_typical_buffers():
    honest = [{"w": row, "bn.running_var": row[:1] * 10} for row in HONEST]
    forged = attacks.create("ipm", epsilon=1)(honest, 2)
    expected = {"w": torch.tensor([-2.0, -2]), "bn.running_var": torch.tensor([20.0])}
    torch.testing.assert_close(forged, [expected, expected])


def test_trained_models_are_measured_from_the_start():
    start = torch.tensor([100.0, 200])
    assert attacks.create("ipm", epsilon=1)(start + HONEST, 1, start=start).tolist() == [[98, 198]]


def test_noise_differs_by_attacker_round_and_seed_and_survives_a_checkpoint():
    first, again, other = (attacks.create("gaussian", seed=seed) for seed in (0, 0, 1))
    rows = first(HONEST, 2)
    again.load_state_dict(first.state_dict())
    later = first(HONEST, 2)
    assert later.equal(again(HONEST, 2))
    assert len(torch.cat([rows, later, other(HONEST, 2)]).unique()) == 12


def test_an_adaptive_attack_rehearses_without_changing_the_defence():
    honest, defence = torch.randn(8, 5), aggregators.create("centered_clipping", f=2)
    untouched = aggregators.create("centered_clipping", f=2)
    rows = torch.cat([honest, attacks.create("adaptive_ipm", defence=defence)(honest, 2)])
    assert defence(rows).equal(untouched(rows))
    against_mean = attacks.create("adaptive_ipm", defence=aggregators.create("mean"), limit=50)
    torch.testing.assert_close(against_mean(HONEST, 1), torch.tensor([[-100.0, -100]]))


@pytest.mark.parametrize("name", sorted({*option_names("attack")} - {"none"}))
def test_every_attack_crafts_rows_or_says_that_it_needs_a_run(name):
    honest, own = torch.randn(12, 30), torch.randn(3, 30)
    try:
        attack = attacks.create(name, defence=aggregators.create("krum", f=3))
        for _ in range(2):
            rows = attack(honest, 3, own=own, weights=torch.randn(30))
    except InputError as error:
        assert "only in a run" in str(error)
    else:
        assert rows.shape == (3, 30)
        assert name == "shift_back" or not rows.equal(own)  # That one waits for a majority.


@pytest.mark.parametrize(
    ("name", "count", "cause"),
    [("mpaf", 1, "weights="), ("adaptive_ipm", 1, "defence="), ("ipm", -1, "whole number")],
)
def test_what_is_missing_is_named(name, count, cause):
    with pytest.raises(InputError, match=cause):
        attacks.create(name)(HONEST, count)
