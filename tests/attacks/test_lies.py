"""Four liars in twenty, with and without the server's caps."""

import numpy as np
import pytest

import byzlab

SHARED = ["num_byzantine=4", "model=logreg", "local.steps=1", "rounds=40", "eval_every=40"]


def test_lies_combine_with_another_attack():
    def reports(*overrides):
        simulation = byzlab.build([*SHARED, "attack=sign_flip", *overrides])
        return simulation.adversary.byzantine, simulation.server.run_round().updates

    liars, plain = reports()
    _, lying = reports("attack.size_factor=3", "attack.loss_factor=5")
    is_liar = np.isin(plain.ids, liars)
    assert (lying.sizes / plain.sizes).tolist() == np.where(is_liar, 3, 1).tolist()
    assert lying.losses / plain.losses == pytest.approx(np.where(is_liar, 5, 1))
    assert lying.deltas.equal(plain.deltas)


def test_inflated_sizes_capture_the_weighted_mean(play):
    lie = [*SHARED, "attack=inflate_size", "rounds=1"]
    assert play(*lie)[1]["attacker_weight_share"] == pytest.approx(400 / 416, abs=0.002)
    capped = play(*lie, "server.size_cap=144")[1]  # twice an honest client's
    assert capped["attacker_weight_share"] == pytest.approx(8 / 24, abs=0.002)


def test_inflated_sizes_capture_selection_by_size(play):
    lie = [*SHARED, "attack=inflate_size", "selection=data_size", "per_round=4"]
    assert play(*lie)[1]["attacker_selection_share"] > 0.8
    capped = play(*lie, "server.size_cap=72")[1]
    assert capped["attacker_selection_share"] == pytest.approx(0.2, abs=0.08)


def test_inflated_losses_capture_power_of_choice(play):
    lie = [*SHARED, "attack=inflate_loss", "selection=power_of_choice", "per_round=4"]
    assert play(*lie, "selection.d=20")[1]["attacker_selection_share"] == 1
    # A cap helps only while honest losses reach it too.
    assert play(*lie, "selection.d=20", "server.loss_cap=5")[1]["attacker_selection_share"] == 1
    capped = play(*lie, "selection.d=20", "server.loss_cap=0.2")[1]
    assert capped["attacker_selection_share"] == pytest.approx(0.2, abs=0.08)
