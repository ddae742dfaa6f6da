"""Worked values and slow definitions for the rules that run the model or change the broadcast."""

import json
import math

import numpy as np
import pytest
import torch
from scipy.stats import norm
from torch import nn
from torch.nn.functional import cross_entropy

import byzlab
from aggregators import Context, Updates, create
from aggregators.support.shortcuts import without_each_row
from byzlab import InputError
from byzlab.core.history import History
from byzlab.core.randomness import Keys
from byzlab.engines.function import ModelFunction
from byzlab.evaluation.smoothing import Threat, Vote, certified_divergences, count_votes
from byzlab.evaluation.smoothing import trigger_factor as factor_of
from byzlab.objectives import Classification

FLIPS = ["num_clients=12", "attack=sign_flip", "attack.scale=3", "num_byzantine=2"]


def problem(seed=0, n=11, classes=3):
    """A zero linear model, samples for it, and rows of which the first two point the wrong way."""
    generator = torch.Generator().manual_seed(seed)
    model = nn.Linear(4, classes, bias=False).double()
    nn.init.zeros_(model.weight)
    truth, inputs, noise = (
        torch.randn(shape, generator=generator, dtype=torch.float64)
        for shape in ((classes, 4), (60, 4), (n, 4 * classes))
    )
    rows = truth.flatten() + noise
    rows[:2] *= -2
    return model, (inputs, (inputs @ truth.T).argmax(dim=1)), rows


def logits(row, data):
    return data[0] @ row.view(-1, 4).T


def logged(result):
    lines = (result.path / "rounds.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_zeno_s_score_has_the_mean_square_and_allows_an_attacking_majority():
    model, data, rows = problem()
    options = {"model": model, "root_data": data, "batch_size": 60, "root_size": 60}
    defence = create("zeno", f=7, penalty=0.5, **options)
    scores = [
        math.log(3) - cross_entropy(logits(r, data), data[1]) - (r**2).mean() / 2 for r in rows
    ]
    np.testing.assert_allclose(defence(rows), rows[np.argsort(scores)[7:]].mean(dim=0))
    np.testing.assert_allclose([*defence.outcome.log["scores"].values()], scores)


@pytest.mark.parametrize("name", ["err", "lfr", "err_lfr"])
@pytest.mark.parametrize("base", ["trimmed_mean", "krum", "centered_clipping"])
def test_rejection_leaves_each_row_out(name, base):
    model, data, rows = problem(n=13)

    def measures(chosen):
        outputs = logits(create(base, f=2)(rows[chosen]), data)
        return int((outputs.argmax(dim=1) != data[1]).sum()), float(cross_entropy(outputs, data[1]))

    without = [(*measures(np.delete(range(13), row)), -row) for row in range(13)]
    by_error = sorted(range(13), key=without.__getitem__)[:2]
    by_loss = sorted(range(13), key=lambda row: without[row][1:])[:2]
    dropped = {"err": by_error, "lfr": by_loss, "err_lfr": by_error + by_loss}[name]
    defence = create(name, base=base, f=2, model=model, root_data=data)
    expected = create(base, f=2)(rows[np.delete(range(13), dropped)])
    np.testing.assert_allclose(defence(rows), expected)
    assert {c for c, v in defence.outcome.verdicts.items() if v == "outlier"} == set(dropped)


@pytest.mark.parametrize("base", ["median", "trimmed_mean", "krum", "multi_krum", "bulyan"])
@pytest.mark.parametrize("n", [12, 13])
def test_one_sort_or_gram_gives_every_leave_one_out_answer(base, n):
    rows = problem(n=n)[2]
    rows[3], rows[4] = 1e30, rows[5]
    expected = [create(base, f=2)(rows[np.delete(range(n), row)]) for row in range(n)]
    found = list(without_each_row(create(base).rule, rows, 2))
    np.testing.assert_allclose(torch.stack(found), torch.stack(expected), atol=1e-12)


def test_rejection_checks_its_base_on_the_rows_that_are_left():
    with pytest.raises(InputError, match="11 rows less 6: TrimmedMean needs n > 2f"):
        create("err_lfr", f=3)(torch.ones(11, 2))


def test_a_rule_that_only_reads_the_root_set_spares_its_training():
    assert not create("lfr").needs.trains_root
    assert create("lfr", base="fltrust").needs.trains_root
    report = byzlab.build(["aggregator=lfr", "aggregator.base=fltrust", *FLIPS]).server.run_round()
    assert report.outcome.delta.any()


def test_deepsight_drops_a_cluster_whose_updates_reach_one_class():
    generator = torch.Generator().manual_seed(0)
    rows = 0.1 + 0.01 * torch.randn(18, 5, 5, generator=generator)
    rows[:6, 1:] *= 0.1
    rows[17] *= 100
    rows = torch.cat([rows[:, :, :4].flatten(1), rows[:, :, 4]], dim=1)
    defence = create("deepsight", samples=50, input_shape=[4], model=nn.Linear(4, 5))
    delta, norms = defence(rows), rows.norm(dim=1)
    assert [*defence.outcome.log["exceedings"].values()] == [1] * 6 + [5] * 12
    assert defence.outcome.excluded == [0, 1, 2, 3, 4, 5]
    clipped = rows * (norms.quantile(0.5) / norms).clamp(max=1)[:, None]
    torch.testing.assert_close(delta, clipped[6:].mean(dim=0))


def test_deepsight_divides_probabilities():
    model = nn.Linear(1, 2)
    nn.init.zeros_(model.weight), nn.init.zeros_(model.bias)
    function = ModelFunction(model, Classification())
    context = Context(1, 0, History(), Keys(0), torch.zeros(4), model=function)
    rule = create("deepsight", samples=2100, seeds=1, input_shape=[1]).rule
    # The probabilities go from (1/2, 1/2) to (3/4, 1/4).
    (ratios,) = rule._ratios(torch.tensor([[0, 0, math.log(3), 0]]), context)
    np.testing.assert_allclose(ratios, [[1.5, 0.5]], 1e-5)


def test_flshield_believes_the_majority_and_judges_by_the_worst_class():
    # Row 1 does best on average, but harms one class. Validator 4 lies, and 3 lacks a class.
    falls = np.array([[1, 1], [9, -1], [2, 2], [0.5, 0.5], [0, 0]])
    asked = {}

    def validate(weights, ids, per_class, author=None):
        asked[author] = weights.tolist()
        losses = np.full((5, 2), 10.0) - (0 if author is None else falls[author])
        losses[3, 1], losses[4] = np.nan, 10 if author is None else -99 if author == 4 else 99
        return losses

    rows = torch.tensor([[1.0, 0], [0, 1], [4, 0], [0, -1], [-1, 0]])
    context = Context(1, 1, History(), Keys(0), torch.zeros(2), model=object(), validate=validate)
    outcome = create("flshield").step(Updates.of(rows), context)
    assert (outcome.excluded, outcome.log["disbelieved"]) == ([1, 4], [4])
    assert outcome.log["scores"] == {0: 1, 1: -1, 2: 2, 3: 0.5, 4: 0}
    assert (asked[0], asked[1]) == ([0.25 + 0.75 * 4, 0], [0, 1])
    assert outcome.delta.tolist() == pytest.approx([2 / 2.25, -1 / 2.25])


def test_validators_report_each_class_s_first_samples_and_attackers_can_lie():
    simulation = byzlab.build([*FLIPS, "+attack.validation_shift=5", "partition=dirichlet"])
    data, model = simulation.workload.data, simulation.server.model
    liar, other = simulation.adversary.byzantine
    honest = min(set(range(12)) - {liar, other})

    def report(author):
        return simulation.population.report_class_losses(1, [honest, liar], model, 2, author)[0]

    samples = data.dataset.train.take(data.shards[honest])
    losses = cross_entropy(simulation.model()(samples.inputs), samples.labels, reduction="none")
    expected = [losses[samples.labels == label][:2].mean().item() for label in range(10)]
    np.testing.assert_allclose(report(None)[0], expected, 1e-5)
    assert np.nanmean(report(other) - report(None), axis=1).tolist() == pytest.approx([0, -5])
    assert np.nanmean(report(honest) - report(None), axis=1).tolist() == pytest.approx([0, 5])


@pytest.mark.parametrize(
    "rule",
    [
        ["aggregator=zeno", "aggregator.batch_size=50"],
        ["aggregator=lfr"],
        ["aggregator=err", "aggregator.base=oracle"],
        ["aggregator=flshield", "aggregator.mix=0.25", "+attack.validation_shift=5"],
    ],
    ids=lambda rule: rule[0],
)
def test_a_run_gives_sign_flippers_no_weight(rule, run):
    assert run(*rule, *FLIPS, "rounds=3").summary["attacker_weight_share"] == 0


class Undeclared(byzlab.Aggregator):
    def aggregate(self, updates, context):
        context.validate(context.weights, updates.ids.tolist(), 1)
        return updates.deltas.mean(dim=0)


def test_a_rule_that_asks_clients_must_declare_it():
    simulation = byzlab.build(["aggregator=median", f"aggregator._target_={__name__}.Undeclared"])
    with pytest.raises(InputError, match="must set asks_clients = True"):
        simulation.step()


@pytest.mark.slow
def test_flshield_asks_workers_as_it_asks_clients_in_process(run):
    pytest.importorskip("grpc")
    small = ["aggregator=flshield", *FLIPS, "+attack.validation_shift=5", "rounds=2"]
    here, there = run(*small), run(*small, "transport=grpc", "transport.spawn=2")
    assert [row["excluded"] for row in logged(here)] == [row["excluded"] for row in logged(there)]
    assert here.summary["bytes_read"] == there.summary["bytes_read"]


def test_crfl_clips_the_model_and_not_the_step():
    defence = create("crfl", start=4, growth=1, bound=5.5, std=0.5)
    assert defence(torch.tensor([[0.0, 8]]), weights=[6, 0]).tolist() == pytest.approx([-3, 4])
    assert defence(torch.tensor([[5.0, 0]]), weights=[6, 0]).tolist() == pytest.approx([-0.5, 0])
    assert defence(torch.tensor([[-9.0, 0]]), weights=[6, 0]).tolist() == [-9, 0]
    assert defence.broadcast(torch.zeros(20_000)).std().item() == pytest.approx(0.5, rel=0.03)


def test_the_vote_follows_the_normal_law():
    # The two logits differ by 0.1, and their noise has the deviation 0.1 sqrt 2.
    function = ModelFunction(nn.Linear(1, 2, bias=False), Classification())
    vote, rng = Vote(copies=2000, std=0.1), np.random.default_rng(0)
    (counts,) = count_votes(vote, function, torch.tensor([0.1, 0]), torch.ones(1, 1), rng)
    assert counts.sum() == 2000
    assert counts[0] / 2000 == pytest.approx(norm.cdf(0.5**0.5), abs=0.03)


def test_the_certificate_s_formulas():
    # Hoeffding's margin is 0.1, so the shares are at least 0.64 and at most 0.36.
    counts = np.array([[26, 74, 0], [45, 55, 0]])
    assert certified_divergences(counts, math.exp(-2)) == pytest.approx([-math.log(0.96), 0])
    threat = Threat(round=1, attackers=2, scale=10, poisoned=0.05)
    contraction = (2 * norm.cdf(3 / 2) - 1) * (2 * norm.cdf(3 / 4) - 1)
    expected = math.sqrt(2**2 / (2 * 2 * 17 * 2 * (0.3 * 10 * 0.05) ** 2 * contraction))
    assert factor_of(threat, Vote(std=4), lambda _: 3, 2, 3, 0.3) == pytest.approx(expected)


def test_a_crfl_run_ends_clipped_and_certified(run):
    given = ["aggregator=crfl", "model=logreg", "rounds=6", "aggregator.start=0.5"]
    result = run(*given, "aggregator.vote.copies=100", "aggregator.vote.threat={round:2}")
    summary = result.summary
    with np.load(result.path / "model.npz") as model:
        assert math.sqrt(sum((v**2).sum() for v in model.values())) == pytest.approx(1.1, 1e-5)
    assert summary["smoothed_accuracy"] == pytest.approx(summary["accuracy"], abs=0.03)
    assert 0.3 < summary["certified_accuracy"] < summary["smoothed_accuracy"]
    assert summary["certified_curve"][0] == [0, summary["certified_accuracy"]]
    assert summary["certified_trigger_radius"] > 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("server=fedadam", "says where the model goes"),
        ("aggregator.vote.threat={round:2}", "needs logistic regression"),
        ("aggregator.vote.threat={round:2} model=logreg per_round=5", "needs every client"),
        ("aggregator.vote.threat={round:30} model=logreg", "needs a round after"),
    ],
)
def test_crfl_refuses_what_its_certificate_does_not_cover(given, message):
    with pytest.raises(InputError, match=message):
        byzlab.build(["aggregator=crfl", *given.split()])


@pytest.mark.parametrize("normalises", [False, True])
def test_the_indicator_rejects_a_model_that_has_kept_it(normalises):
    torch.manual_seed(0)
    model = nn.Sequential(*[nn.BatchNorm1d(30)] * normalises, nn.Linear(30, 2))
    foreign = torch.randn(20, 30) + 5 * normalises
    options = {"samples": 20, "epochs": 60, "lr": 0.05, "inputs": foreign}
    defence = create("backdoor_indicator", model=model, **options)
    start = ModelFunction(model, Classification()).layout.read(model).weights
    sent = defence.broadcast(start)
    defence(torch.stack([torch.zeros_like(sent), start - sent, sent * 1e37]), weights=sent)
    assert defence.outcome.excluded == [0, 2]
    assert defence.outcome.log["scores"][0] == 1


def test_an_indicator_that_was_not_learnt_is_reported(run, caplog):
    (row,) = logged(run("aggregator=backdoor_indicator", "aggregator.epochs=1", "rounds=1"))
    assert row["defence"]["planted"] < 0.95 and "may reject nobody" in caplog.text


def test_root_only_is_the_same_under_any_attack(run):
    given = "aggregator=root_only", "num_byzantine=9", "rounds=3"
    clean, attacked = (run(*given, f"attack={a}").summary for a in ("none", "nonfinite"))
    assert clean["model_sha256"] == attacked["model_sha256"] and clean["accuracy"] > 0.3
