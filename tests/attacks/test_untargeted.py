"""Attacks that follow the global model, mask or search, and those with partial knowledge."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import byzlab
from attacks import Sees
from attacks.agr_tailored import AgrTailored
from attacks.alie import AliePartial
from attacks.fang import FangKrumPartial, FangTrimPartial
from attacks.hidra import Hidra
from attacks.min_max import MinMaxPartial, MinSumPartial
from attacks.poisonedfl import PoisonedFl, chance_agreements
from attacks.rop import Rop
from attacks.strike import Strike
from byzlab.errors import InputError

OWN = torch.tensor([[1.0, -2.0], [2.0, -2.0], [3.0, -8.0]])  # mean 2, -4; deviation 1, sqrt(12)
UNSEEN = torch.full((5, 2), math.nan)  # honest rows, which would spoil any answer that read them


def sent(simulation):
    """The next round's starting weights, the attackers' rows and the honest ones."""
    start, updates = simulation.server.model.weights, simulation.server.run_round().updates
    attacks = np.isin(updates.ids, simulation.adversary.byzantine)
    return start, updates.deltas[attacks], updates.deltas[~attacks]


def test_mpaf_points_at_one_untrained_model_that_is_not_the_initial_one():
    simulation = byzlab.build(["attack=mpaf", "attack.scale=2", "num_byzantine=4"])
    rounds = [sent(simulation) for _ in range(3)]
    bases = torch.cat([start + rows / 2 for start, rows, _ in rounds])
    assert_close(bases, bases[:1].expand_as(bases))
    initial = rounds[0][0]
    assert abs(torch.corrcoef(torch.stack([bases[0], initial]))[0, 1]) < 0.05
    assert float(bases[0].std()) == pytest.approx(float(initial.std()), rel=1e-3)


def poisonedfl_row(craft, attack, number, weights):
    attack.observe_model(number, weights)
    return craft(attack, torch.zeros(1, len(weights)), round=number, weights=weights)


def test_poisonedfl_by_hand(craft):
    attack = PoisonedFl(scale=2)
    models = torch.tensor([[0.0, 0.0], [3.0, -4.0], [3.0, 6.0]])
    rows = [poisonedfl_row(craft, attack, at + 1, w)[0] for at, w in enumerate(models)]
    assert rows[0].tolist() == [0, 0]
    assert rows[1].abs().tolist() == [6, 8]
    # The step (0, 10) is as long as the last row, so the sizes are just their difference.
    sizes = (torch.tensor([0.0, 10.0]) - rows[1]).abs()
    assert_close(rows[2], 20 * sizes / sizes.norm() * rows[1].sign())


@pytest.mark.parametrize(("way", "scales"), [(1, [8, 8, 8, 8]), (-1, [8, 4, 2, 2])])
def test_poisonedfl_shrinks_only_while_the_model_does_not_follow(craft, way, scales):
    attack, logged = PoisonedFl(window=2, decay=0.5, floor=1.5), []
    poisonedfl_row(craft, attack, 1, torch.zeros(400))
    for number in range(2, 9):
        weights = way * number * attack.state["signs"]
        logged.append(poisonedfl_row(craft, attack, number, weights)[1]["scale"])
    assert logged[::2] == scales


def test_poisonedfl_has_the_authors_thresholds():
    sizes = [1204682, 139960, 717924, 145212]
    assert [chance_agreements(size) for size in sizes] == [603618, 70415, 359948, 73049]


def rop_row(craft, step, **settings):
    attack = Rop(**settings)
    attack.observe_model(1, torch.zeros(3))
    attack.observe_model(2, torch.tensor(step))
    return craft(attack, [[2.0, 0.0, 3.0], [2.0, 0.0, -3.0]])[0]


def test_rop_by_hand(craft):
    side = 0.5**0.5  # The reference lies along the first axis, so p is (0, 1, 1) / sqrt(2).
    assert_close(rop_row(craft, [6.0, 0, 0], radius=1), torch.tensor([6, side, side]))
    assert_close(rop_row(craft, [6.0, 0, 0], radius=1, angle=180), torch.tensor([5.0, 0, 0]))
    assert_close(rop_row(craft, [6.0, 0, 0], radius=1, relocation=0), torch.tensor([2, side, side]))
    # Both honest rows are 5 from the last aggregate, which is the step over the server's rate.
    assert_close(rop_row(craft, [3.0, 0, 0], server_lr=0.5), torch.tensor([6, 5 * side, 5 * side]))


def test_rop_follows_the_servers_rate(prepared):
    assert prepared("rop", "server.lr=0.25").server_lr == 0.25


@pytest.mark.parametrize("mask", ["force", "random", "by_layer"])
def test_sparse_is_alie_with_a_larger_z_on_fixed_weights(mask):
    settings = ["attack=sparse", f"attack.mask={mask}", "attack.z=0.25", "attack.share=0.01"]
    simulation, masks = byzlab.build([*settings, "num_byzantine=4"]), []
    for _ in range(2):
        _, rows, honest = sent(simulation)
        masks.append(simulation.adversary.groups[0].attack.state["masked"].tolist())
        z = torch.full_like(rows[0], 0.25).index_fill(0, torch.tensor(masks[0]), 1.5)
        assert_close(rows[0], honest.mean(dim=0) + z * honest.std(dim=0))
    counts = [int(part.sum()) for part in simulation.workload.layout.unflatten(z > 1).values()]
    assert masks[0] == masks[1]
    assert (sum(counts), counts[1], counts[3]) == (74, 0, 0)  # of 6,400 + 1,000 weights
    assert mask != "by_layer" or counts == [64, 0, 10, 0]


def test_force_keeps_weights_that_the_loss_depends_on():
    settings = ["attack=sparse", "attack.share=0.1", "num_byzantine=4", "model=logreg"]
    simulation = byzlab.build(settings)
    weights, attack = sent(simulation)[0], simulation.adversary.groups[0].attack
    data = attack.scene.data(*attack.scene.members)
    saliency = (weights * attack.scene.model.gradient(weights, data))[:640].abs()
    assert saliency[attack.state["masked"]].mean() > 2 * saliency.mean()


def test_strike_by_hand(craft):
    # The median, 2, is below the mean, 4.4, so the skewed rows are 0, 1 and 2, with diameter 2.
    row, log = craft(Strike(strength=0.5), [[0.0], [9.0], [1.0], [10.0], [2.0]], attackers=2)
    assert log["gamma"] == pytest.approx(1 / math.sqrt(2 / 3))
    assert_close(row, torch.tensor([0.5]))


def test_strike_touches_the_diameter_of_the_skewed_rows(craft):
    honest = torch.randn(11, 30).exp()
    skews = honest @ (honest.median(dim=0).values - honest.mean(dim=0))
    skewed = honest[skews.topk(8).indices]
    row, _ = craft(Strike(), honest, attackers=3)
    assert_close((skewed - row).norm(dim=1).max(), torch.pdist(skewed).max())


@pytest.mark.parametrize("size", [1e-4, 1.0, 1e4])
def test_agr_tailored_stops_just_short_of_rejection_at_any_scale(craft, size):
    honest = OWN * size
    mean = honest.mean(dim=0)

    def defence(updates):
        row = updates.deltas[-1]
        return row.clone() if (row - mean).abs().max() <= 7 * size else mean

    row, log = craft(AgrTailored(refinements=8), honest, rehearse=defence)
    assert 6.9 < log["gamma"] / size <= 7
    assert_close(row, mean + log["gamma"] * torch.tensor([-1.0, 1.0]))


def test_partial_alie_by_hand(craft):
    assert_close(craft(AliePartial(z=2), UNSEEN, own=OWN)[0], torch.tensor([4, -4 + 2 * 12**0.5]))


def test_partial_min_max_and_min_sum_meet_the_bounds_of_their_own_rows(craft):
    row, _ = craft(MinMaxPartial(), UNSEEN, own=OWN)
    assert float((OWN - row).norm(dim=1).max()) == pytest.approx(40**0.5)
    row, _ = craft(MinSumPartial(), UNSEEN, own=OWN)
    assert float((OWN - row).square().sum()) == pytest.approx(40 + 37)


def test_partial_fang_trim_is_uniform_from_three_to_four_deviations_out(craft):
    rows, _ = craft(FangTrimPartial(), UNSEEN.repeat(1, 2000), own=OWN.repeat(1, 2000))
    out = (rows.view(-1, 2) - torch.tensor([2, -4])) / torch.tensor([-1, 12**0.5])
    assert_close(
        out.quantile(torch.tensor([0, 0.25, 1])), torch.tensor([3, 3.25, 4]), atol=0.02, rtol=0
    )
    assert not torch.equal(rows[0], rows[1])


def test_partial_fang_krum_wins_krum_among_its_own_rows(craft):
    own = torch.randn(6, 200) + 0.1
    row, log = craft(FangKrumPartial(), UNSEEN.repeat(1, 100), own=own)
    assert_close(row, -log["lambda"] * own.mean(dim=0).sign())

    def is_picked(row):
        rows = torch.cat([own, row[None]])
        return torch.cdist(rows, rows).square().sort().values[:, 1:5].sum(dim=1).argmin() == 6

    assert is_picked(row)
    assert not is_picked(2 * row)


@pytest.mark.parametrize("name", ["alie", "min_max", "min_sum", "fang_krum", "fang_trim"])
def test_partial_knowledge_is_declared_and_needs_two_attackers(prepared, name):
    assert prepared(f"{name}_partial").sees == Sees.COLLUDERS
    with pytest.raises(InputError, match="needs 2 attackers"):
        prepared(f"{name}_partial", "num_byzantine=1")


def test_hidra_by_hand(craft):
    honest = [[3.0, 1.0], [3.0, -1.0], [3.0, 0.0]]  # The variance is 2/3, and 1 in 4 attacks.
    length = ((20**0.5 - 1) * 1.1 * 2 / 3 / (1 / 16 + 9 / 64)) ** 0.5
    assert_close(craft(Hidra(), honest)[0], torch.tensor([3 - length, 0]))


def test_hidras_decoy_and_its_followers_use_separate_coordinates(craft):
    honest = torch.randn(16, 200)
    rows, _ = craft(Hidra("dnc"), honest, attackers=4)
    offsets, spread = rows - honest.mean(dim=0), (honest - honest.mean(dim=0)).norm(dim=1).mean()
    assert_close(offsets.norm(dim=1) / spread, torch.tensor([2000.0, 40, 40, 40]))
    assert not ((offsets[0] > 1e-3) & (offsets[1] > 1e-3)).any()


def test_shift_back_waits_for_a_majority():
    simulation = byzlab.build(["attack=shift_back", "aggregator=median", "num_byzantine=4", "f=1"])
    server, attackers = simulation.server, simulation.adversary.byzantine
    initial, honest = server.model.weights, [c for c in range(20) if c not in attackers]
    for count, is_back in ((2, False), (3, True)):
        server.train_model(clients=attackers[:count] + honest[:2])
        server.update_model()
        assert torch.allclose(server.model.weights, initial, atol=1e-6) == is_back
