import math

import numpy as np
import pytest
import torch
from sklearn import metrics

import byzlab
from byzlab.data.dataset import Dataset, Split
from byzlab.objectives import Classification, Multilabel, NextToken
from byzlab.report.tables import table


def prepared(objective, labels, count, inputs=None):
    split = Split(torch.zeros(len(labels), 1) if inputs is None else inputs, labels)
    return objective.prepare(Dataset(split, split, count))


@pytest.mark.parametrize("classes", [2, 5])
def test_scores_for_skewed_classes_are_scikit_learns(classes):
    labels = (torch.rand(300) ** 3 * classes).long()
    logits = torch.randn(20, classes)[torch.randint(20, (300,))]  # with many ties
    prepared(objective := Classification(), labels, classes)
    found, predicted, chances = (
        objective.metrics(logits, labels),
        logits.argmax(1),
        logits.softmax(1),
    )
    auroc = metrics.roc_auc_score(
        labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr"
    )
    assert found["auroc"] == pytest.approx(auroc)
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )


def test_a_class_that_is_absent_is_not_scored():
    prepared(objective := Classification(), labels := torch.tensor([0, 0, 0, 1]), 4)
    found = objective.metrics(torch.eye(4)[[0, 0, 2, 1]], labels)
    assert found["balanced_accuracy"] == pytest.approx((2 / 3 + 1) / 2)
    assert found["macro_f1"] == pytest.approx((0.8 + 1 + 0) / 3)
    assert math.isnan(objective.metrics(torch.eye(4)[:3], labels[:3])["auroc"])


def test_another_headline_chooses_the_best_round_and_fills_the_table(run):
    given = "objective=imbalanced", "objective.headline=auroc", "evaluation.validation=0.2"
    result = run(*given, "rounds=3", "partition=dirichlet")
    assert result.summary["best_auroc"] > 0.8
    [cell] = table(result.path.parent, "aggregator").to_frame().itertuples()
    assert (cell.metric, cell.mean) == ("auroc", pytest.approx(100 * result.summary["auroc"]))


def test_multilabel_scores_are_scikit_learns():
    labels = torch.rand(200, 4) < torch.tensor([0.05, 0.2, 0.5, 0.9])
    logits = torch.randn(200, 4) + labels
    prepared(objective := Multilabel(), labels.double(), 4)
    found = objective.metrics(logits, labels)
    for mean in ("micro", "macro"):
        assert found[f"{mean}_f1"] == pytest.approx(
            metrics.f1_score(labels, logits > 0, average=mean)
        )
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(labels, logits))
    assert found["subset_accuracy"] == pytest.approx(metrics.accuracy_score(labels, logits > 0))
    loss = objective.loss(torch.tensor([[0, math.log(3)]]), torch.tensor([[True, False]]))
    assert loss.tolist() == pytest.approx([(math.log(2) + math.log(4)) / 2])


def test_a_samples_stratum_is_its_rarest_label():
    labels = torch.tensor([[1, 0], [1, 1], [1, 0], [0, 0]])
    dataset = prepared(Multilabel(), labels, 2)
    assert (dataset.strata(dataset.train).tolist(), dataset.num_strata) == ([0, 1, 0, 2], 3)


@pytest.fixture
def tagged(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 2))
    rows = [f"{a},{b},{int(a > 0)},{a + b > 0}\n" for a, b in x]
    (tmp_path / "d.csv").write_text("a,b,Right,Above\n" + "".join(rows))
    given = "dataset=csv", f"dataset.path={tmp_path}/d.csv", "dataset.label_column=[right,above]"
    return [*given, "objective=multilabel", "model=logreg", "num_clients=4", "local.lr=1"]


def test_every_engine_learns_several_labels_alike(tagged, run):
    first, *others = (
        run(*tagged, f"engine={engine}", "rounds=10", "partition=dirichlet", "partition.alpha=5")
        for engine in ("loop", "batched", "compiled")
    )
    assert first.summary["micro_f1"] > 0.9
    assert [o.summary["loss"] for o in others] == pytest.approx([first.summary["loss"]] * 2, 1e-4)
    assert '"target_names": ["Right", "Above"]' in (first.path / "inputs.json").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["dataset.label_column=[a,right]"], "each label must be 0 or 1"),
        (["objective=classification"], "lists 2 columns.*objective=multilabel"),
        (["attack=label_flip", "num_byzantine=1"], "this objective has none"),
        (["objective=next_token"], "must be token ids"),
    ],
)
def test_what_does_not_suit_several_labels_is_refused(tagged, overrides, message):
    keys = [override.partition("=")[0] for override in overrides]
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build([*(o for o in tagged if o.partition("=")[0] not in keys), *overrides])


def test_perplexity_counts_tokens_and_not_padding():
    objective, tokens = NextToken(), torch.tensor([[0, 1], [1, -1]])
    labels = prepared(objective, tokens.double(), 2, tokens.abs()).train.labels
    logits = torch.tensor([[[0.8, 0.2], [0.9, 0.1]], [[0.4, 0.6], [0.99, 0.01]]]).log()
    losses = [-(math.log(0.8) + math.log(0.1)) / 2, -math.log(0.6)]
    assert objective.loss(logits, labels).tolist() == pytest.approx(losses)
    expected = {"perplexity": (0.8 * 0.1 * 0.6) ** (-1 / 3), "token_accuracy": 2 / 3}
    assert objective.metrics(objective.condense(logits, labels), labels) == pytest.approx(expected)
    assert objective.pool([2, 16], [2, 1]) == pytest.approx(4)


def test_token_arrays_make_a_language_model(run, tmp_path):
    tokens = (np.arange(80)[:, None] + np.arange(7)) % 5
    np.savez(tmp_path / "d.npz", x=tokens[:, :-1], y=tokens[:, 1:])
    given = "dataset=npz", f"dataset.path={tmp_path}/d.npz", "objective=next_token", "model=lstm"
    small = "model.hidden=8", "num_clients=2", "rounds=15", "local.lr=2", "log.client_tests=true"
    summary = run(*given, *small, "evaluation.validation=0.2").summary
    assert summary["perplexity"] == pytest.approx(math.exp(summary["loss"]), 1e-5)
    assert summary["client_perplexity"]["mean"] == pytest.approx(summary["perplexity"], 1e-5)
    assert summary["perplexity"] < 1.2 and summary["best_round"] == 15
    with pytest.raises(byzlab.InputError, match="sequences of tokens have none"):
        run(*given, "partition=dirichlet")
    with pytest.raises(byzlab.InputError, match=r"shape \[4, 6, 5\], as model=lstm does"):
        run(*given[:-1])
