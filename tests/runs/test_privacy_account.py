"""An epsilon covers all that reached the model, or there is none."""

import json

import pytest
import torch

import byzlab
from aggregators import Aggregator
from aggregators.dp_fedavg import DPFedAvg
from byzlab import InputError
from byzlab.objectives import Classification
from byzlab.report.tables import table
from server import Server
from tests.aggregators.test_privacy import CLIENT, RECORD, epsilon, opacus

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order")

SMALL = ["model=logreg", "num_clients=3", "local.steps=2", "rounds=2"]
RATE = 32 / 479  # Each of three clients holds 479 digits.


class Longer(Server):
    def train_model(self):
        return super().train_model(num_epochs=3, batch_size=100 * self.round)


class Curious(Server):
    def update_model(self):
        self.pool.test(self.pool.ids, self.model, "validation")
        return super().update_model()


class ByLoss(Aggregator):
    def aggregate(self, updates, context):
        return updates.deltas[updates.losses.argmin()]


class ByLossByName(Aggregator):
    def aggregate(self, updates, context):
        return updates.deltas[vars(updates)["losses"].argmin()]


class Noiseless(DPFedAvg):
    def aggregate(self, updates, context):
        return updates.deltas.sum(dim=0)


class Balanced(Classification):
    def prepare(self, dataset):
        self.counts = dataset.train.labels.bincount()
        return super().prepare(dataset)


def own(key, cls):
    return f"{key}._target_={__name__}.{cls.__name__}"


def test_the_steps_that_a_server_really_asks_for_are_counted(run):
    accountant = opacus.accountants.RDPAccountant()
    accountant.history = [(1, 100 / 479, 3 * 5), (1, 200 / 479, 3 * 3)]
    summary = run(RECORD, *SMALL, own("wiring.server", Longer)).summary
    assert summary["epsilon"] == pytest.approx(accountant.get_epsilon(1e-5))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ([RECORD, "aggregator=fltrust"], "root set"),
        ([RECORD, "early_stop.patience=5", "evaluation.validation=0.1"], "early stopping"),
        ([RECORD, "attack=semantic", "num_byzantine=1"], "samples that honest clients hold"),
        ([RECORD, own("aggregator", ByLoss), "~aggregator.weighting"], "reads the losses"),
        ([RECORD, own("aggregator", ByLossByName), "~aggregator.weighting"], "reads the losses"),
        ([RECORD, own("wiring.server", Curious), "evaluation.validation=0.1"], "asked for"),
        ([RECORD, own("objective", Balanced)], "Balanced.prepare"),
        ([RECORD, "dataset=breast_cancer"], "means and deviations"),
        ([CLIENT, "attack=alie", "num_byzantine=1"], "passes them on"),
        ([CLIENT, own("wiring.server", Longer)], "wiring.server"),
        ([CLIENT, own("aggregator", Noiseless)], "replaces the mechanism"),
    ],
)
def test_a_leak_leaves_no_epsilon(given, reason, run):
    summary = run(*SMALL, *given).summary
    assert summary["epsilon"] is None and reason in " ".join(summary["privacy_void"])


def test_an_attack_on_updates_that_are_private_already_leaves_it(run):
    summary = run(RECORD, *SMALL, "attack=alie", "num_byzantine=1").summary
    assert summary["epsilon"] == pytest.approx(epsilon(1, RATE, 4))


def test_a_table_marks_a_run_without_one(run, tmp_path):
    for attack in ("label_flip", "alie"):
        run(CLIENT, *SMALL, f"attack={attack}", "num_byzantine=1")
    for metric in ("accuracy", "epsilon"):
        found = table(tmp_path / "results", rows="attack", metric=metric)
        assert "so there is no epsilon" in found.to_latex()
    assert r"Worst case & n/a\textsuperscript{j}" in found.to_latex()


def test_a_table_is_private_only_if_nothing_is_fitted_to_it(run, tmp_path):
    def private(rows, *more):
        (tmp_path / "t.csv").write_text("x,kind,label\n" + "\n".join(rows))
        return run(RECORD, *SMALL, "dataset=csv", f"dataset.path={tmp_path / 't.csv'}", *more)

    rows, raw = [f"{at}.5,{'ab'[at % 3 == 0]},{at % 2}" for at in range(90)], "dataset.standardize"
    result = private(rows, f"{raw}=false")
    assert result.summary["epsilon"] == pytest.approx(epsilon(1, 1, 4))
    assert (
        "fill"
        not in json.loads((result.path / "inputs.json").read_text())["preprocessing"]["columns"][0]
    )
    for changed, setting, reason in (
        (rows, "true", "means and deviations"),
        ([",a,0", *rows], "false", "medians"),
        (["0.5,rare,0", *rows], "false", "categories of 'kind'"),
        (["0.5,a,2", *rows], "false", "list of classes"),
    ):
        assert reason in " ".join(private(changed, f"{raw}={setting}").summary["privacy_void"])


@pytest.mark.parametrize("wards", [5, 90])
def test_a_column_that_may_be_an_identifier_needs_a_setting(wards, run, tmp_path):
    rows = "".join(f"{at}.5,{at % wards},{at % 2}\n" for at in range(90))
    (tmp_path / "t.csv").write_text("x,ward_id,label\n" + rows)
    given = RECORD, *SMALL, "dataset=csv", f"dataset.path={tmp_path / 't.csv'}"
    given += ("dataset.standardize=false",)
    assert "'ward_id' is left out" in " ".join(run(*given).summary["privacy_void"])
    for setting in ("ignore", "numeric"):
        assert run(*given, f"dataset.{setting}=[ward_id]").summary["epsilon"]


@pytest.mark.parametrize(("method", "rate", "steps"), [(CLIENT, 1, 2), (RECORD, RATE, 4)])
def test_a_continued_run_adds_to_the_account(method, rate, steps, run):
    result = run(method, *SMALL)
    for parts in (2, 3):
        result = run(method, *SMALL, f"start_from.path={result.path}")
        assert result.summary["epsilon"] == pytest.approx(epsilon(1, rate, parts * steps))


@pytest.mark.parametrize("method", [CLIENT, RECORD])
def test_a_continued_run_draws_new_noise_and_coins(method, run):
    loud = f"{method.partition('=')[0]}.noise_multiplier=1000"
    given = [method, *SMALL, loud, "num_clients=40", "per_round=20"]
    first, second = (
        byzlab.build([*given, *more]).server.run_round()
        for more in ([], [f"start_from.path={run(*given).path}"])
    )
    assert abs(torch.cosine_similarity(first.outcome.delta, second.outcome.delta, dim=0)) < 0.2
    assert (first.selected != second.selected) == (method == CLIENT)


@pytest.mark.parametrize(
    ("earlier", "reason"),
    [([], "no guarantee"), ([RECORD], "protects a record"), ([CLIENT, "seed=1"], "other clients")],
)
def test_a_start_that_is_not_covered_leaves_no_epsilon(earlier, reason, run):
    start = f"start_from.path={run(*SMALL, *earlier).path}"
    summary = run(CLIENT, *SMALL, start).summary
    assert summary["epsilon"] is None and reason in summary["privacy_void"][0]
    with pytest.raises(InputError, match="public is untrue"):
        run(CLIENT, *SMALL, start, "start_from.public=true")


def test_a_public_model_costs_nothing(run, tmp_path):
    torch.save(byzlab.build(SMALL).model().state_dict(), tmp_path / "public.pt")
    start = f"start_from.path={tmp_path / 'public.pt'}"
    assert run(CLIENT, *SMALL, start).summary["epsilon"] is None
    found = run(CLIENT, *SMALL, start, "start_from.public=true").summary["epsilon"]
    assert found == pytest.approx(epsilon(1, 1, 2))
