"""Each attack on the matrix, against its definition."""

import pytest
import torch
from torch.testing import assert_close

import aggregators
from attacks.additive_noise import AdditiveNoise
from attacks.alie import Alie, default_z
from attacks.fang import FangGaussian, FangKrum, FangTrim
from attacks.gaussian import Gaussian
from attacks.ipm import Ipm
from attacks.mimic import Mimic
from attacks.min_max import MinMax, MinSum
from attacks.nonfinite import NonFinite
from attacks.sign_flip import SignFlip

HONEST = [[1.0, -2.0], [2.0, -2.0], [3.0, -8.0]]  # mean 2, -4; deviation 1, sqrt(12)


def test_sign_flip(craft):
    rows, _ = craft(SignFlip(scale=3), HONEST, own=torch.tensor([[1.0, -2.0]]))
    assert rows.tolist() == [[-3, 6]]


@pytest.mark.parametrize(
    ("attack", "mean", "std"), [(AdditiveNoise(), 5, 0.01), (Gaussian(std=2), 0, 2)]
)
def test_noise_has_its_deviation_and_is_keyed(craft, attack, mean, std):
    def draw(**options):
        return craft(attack, torch.zeros(1, 20_000), own=torch.full((2, 20_000), 5.0), **options)[0]

    rows = draw()
    assert float(rows.mean()) == pytest.approx(mean, abs=0.02 * std)
    assert float(rows.std()) == pytest.approx(std, rel=0.02)
    assert abs(torch.corrcoef(rows)[0, 1]) < 0.03
    assert torch.equal(draw(ids=[0, 2, 1]), rows.flip(0))
    assert not torch.equal(draw(round=2), rows)


def test_free_rider_and_nonfinite(craft, prepared):
    assert craft(prepared("free_rider"), HONEST)[0].tolist() == [0, 0]
    assert craft(NonFinite(), HONEST)[0].isnan().all()
    assert craft(NonFinite(infinite=True), HONEST)[0].isposinf().all()


def test_alie_default_z(craft):
    assert default_z(50, 12) == pytest.approx(0.336, abs=5e-4)
    assert craft(Alie(), torch.randn(38, 2), attackers=12)[1] == {"z": default_z(50, 12)}


def test_alie_subtracts_the_deviation_from_gradients(craft):
    gradient, _ = craft(Alie(z=2), -torch.tensor(HONEST))
    assert_close(-gradient, torch.tensor([2 - 2 * 1, -4 - 2 * 12**0.5]))


def test_alie_warns_once_when_z_is_not_positive(craft, caplog):
    attack = Alie()
    for _ in range(2):
        assert craft(attack, torch.randn(19, 2))[1]["z"] < 0
    assert caplog.text.count("set attack.z") == 1


def test_ipm(craft):
    assert craft(Ipm(epsilon=0.5), HONEST)[0].tolist() == [-1, 2]


def max_distance(point, honest):
    return (honest - point).norm(dim=1).max()


def sum_of_squares(point, honest):
    return (honest - point).square().sum()


@pytest.mark.parametrize("direction", ["std", "unit", "sign"])
@pytest.mark.parametrize(("attack", "measure"), [(MinMax, max_distance), (MinSum, sum_of_squares)])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_gamma_against_brute_force(craft, attack, measure, direction, scale):
    gradients = (torch.randn(9, 30) + 0.5) * scale
    delta, log = craft(attack(direction), -gradients)

    gradients = gradients.double()
    mean = gradients.mean(dim=0)
    away = {"std": gradients.std(dim=0), "unit": mean / mean.norm(), "sign": mean.sign()}[direction]
    bound = max(measure(row, gradients) for row in gradients)
    low, high = 0.0, 1e6
    for _ in range(60):
        middle = (low + high) / 2
        fits = measure(mean - middle * away, gradients) <= bound
        low, high = (middle, high) if fits else (low, middle)
    assert log["gamma"] == pytest.approx(low, rel=1e-4)
    assert_close(-delta.double(), mean - low * away, rtol=1e-4, atol=1e-4 * scale)


def test_fang_krum_sends_the_first_halving_that_krum_picks(craft):
    honest = torch.randn(12, 40) + 0.3
    row, log = craft(FangKrum(), honest, attackers=4)
    choice = honest[torch.cdist(honest, honest).square().sort().values[:, :11].sum(dim=1).argmin()]
    assert_close(row, -log["lambda"] * choice.sign())

    def is_picked(candidate):
        matrix = torch.cat([honest, candidate.expand(4, -1)])
        return torch.equal(aggregators.create("krum", f=4)(matrix), candidate)

    # The paper's bound, with m = 16 and c = 4.
    tightest = torch.cdist(honest, honest).sort().values[:, 1:11].sum(dim=1).min()
    expected = float(tightest / 7 + honest.norm(dim=1).max()) / 40**0.5
    while not is_picked(expected * row.sign()):
        expected /= 2
    assert log["lambda"] == pytest.approx(expected, rel=1e-5)


def test_fang_krum_gives_up_at_its_threshold(craft):
    _, log = craft(FangKrum(threshold=0.01), torch.randn(12, 40) + 100)
    assert 0.005 <= log["lambda"] < 0.01


def test_fang_gaussian_has_the_honest_moments(craft):
    rows, _ = craft(FangGaussian(), [[1.0, 5.0], [3.0, 5.0], [5.0, 5.0]], attackers=1000)
    assert rows.mean(dim=0).tolist() == pytest.approx([3, 5], abs=0.2)
    assert rows.std(dim=0).tolist() == pytest.approx([2, 0], abs=0.15)


def test_fang_trim_fills_the_four_intervals(craft):
    honest = [[2.0, -2.0, -8.0, -8.0], [8.0, 8.0, 2.0, -2.0]]
    rows, _ = craft(FangTrim(), honest, attackers=300)
    low, high = torch.tensor([1.0, -4.0, 2.0, -2.0]), torch.tensor([2.0, -2.0, 4.0, -1.0])
    assert ((low <= rows) & (rows <= high)).all()
    shares = (rows - low) / (high - low)
    assert shares.quantile(torch.tensor([0.1, 0.5, 0.9])).tolist() == pytest.approx(
        [0.1, 0.5, 0.9], abs=0.05
    )


def spread_along(column, positions):
    rows = 0.01 * torch.randn(len(positions), 6)
    rows[:, column] = torch.tensor(positions)
    return rows


def test_mimic_keeps_an_extreme_of_the_main_direction(craft):
    attack, first = Mimic(), spread_along(0, [0.0, -9.0, 1.0, 9.0, -1.0])
    row, log = craft(attack, first)
    victim = log["copied"]
    assert victim in (1, 3)
    assert torch.equal(row, first[victim])
    later = spread_along(0, [9.0, 0.0, -9.0, 0.0, 1.0])
    assert torch.equal(craft(attack, later, round=2)[0], later[victim])

    # Without that client it copies the furthest on the same side, and afterwards goes back.
    stand_in = craft(attack, later[::2], ids=[0, 2, 4, 5], round=3)[1]["copied"]
    assert stand_in == (0 if victim == 3 else 2)
    assert craft(attack, later, round=4)[1]["copied"] == victim


def test_mimic_chooses_again_during_its_warmup(craft):
    attack = Mimic(warmup=2)
    craft(attack, spread_along(0, [0.0, -9.0, 1.0, 9.0]))
    assert craft(attack, spread_along(0, [9.0, 0.0, -9.0, 0.0]), round=2)[1]["copied"] in (0, 2)


@pytest.mark.parametrize("attack", [Alie, Ipm, Mimic, MinMax, MinSum, FangKrum, FangTrim])
@pytest.mark.parametrize("honest", [[[1.0, 2.0]], [[1.0, 2.0]] * 3, [[0.0]] * 3])
def test_rows_without_spread_give_a_finite_answer(craft, attack, honest):
    assert craft(attack(), honest, attackers=2)[0].isfinite().all()


@pytest.mark.parametrize("attack", [Alie, Ipm, Mimic, MinMax, MinSum, FangKrum, FangTrim])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, 3e38])
def test_a_diverged_honest_row_neither_raises_nor_hangs(craft, attack, value):
    assert craft(attack(), [*HONEST, [value, value]], attackers=2)[0].shape[-1] == 2
