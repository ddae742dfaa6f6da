import re
import sys
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import byzlab
from byzlab.config.components import locate, parameters_of
from byzlab.config.options import option_names, option_node
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction
from byzlab.errors import Illegal
from byzlab.objectives import Classification
from byzlab.repairs import RepairContext
from byzlab.repairs.clp import ChannelLipschitzPruning
from byzlab.repairs.distil import Distil
from byzlab.repairs.feature_shift import FeatureShift
from byzlab.repairs.fine_tune import FineTune
from byzlab.repairs.project import Project
from byzlab.repairs.variations import Images

SHIPPED = sorted({*option_names("repair")} - {"none"})
BATCH_NORM = "model=resnet20", "model.norm=batch", "model.width=4"


def context_of(model, inputs=None, labels=None):
    function = ModelFunction(model, Classification())
    function.output_weights = (f"{len(model) - 1}.weight",)
    root = None if inputs is None else Split(inputs, labels)
    return RepairContext(1, np.random.default_rng(0), function, None, None, False, root, None)


def brief(name):
    return [f"repair={name}", *["repair.steps=3"] * ("steps" in option_node("repair", name))]


@pytest.mark.parametrize("name", SHIPPED)
def test_its_file_has_its_defaults(name):
    node = option_node("repair", name)
    written = {key: value for key, value in parameters_of(node).items() if key != "every"}
    assert written == asdict(locate(node, "repair")())


def test_fine_tuning_by_hand():
    """Logits (0, 0) for x = 1 of class 0 give the gradient (-1/2, 1/2). The second rate is half."""
    model = nn.Sequential(nn.Linear(1, 2, bias=False))
    nn.init.zeros_(model[0].weight)
    context = context_of(model, torch.ones(1, 1), torch.tensor([0]))
    FineTune(steps=2, lr=2, momentum=0, weight_decay=0).repair(model, context)
    expected = 1 + 1 / (1 + np.exp(2))
    assert model[0].weight.flatten().tolist() == pytest.approx([expected, -expected])


def test_feature_shift_takes_a_step_on_the_papers_loss_and_keeps_the_norm():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    inputs, labels, expected = torch.randn(6, 3), torch.arange(6) % 2, deepcopy(model)
    old, head = model[2].weight.detach().clone(), expected[2]
    torch.manual_seed(1)
    head.reset_parameters()
    (cross_entropy(expected(inputs), labels) + 0.2 * (head.weight * old).sum()).backward()
    torch.optim.SGD(expected.parameters(), 0.5).step()
    head.weight.data *= old.norm() / head.weight.data.norm()
    torch.manual_seed(1)
    FeatureShift(steps=1, lr=0.5).repair(model, context_of(model, inputs, labels))
    torch.testing.assert_close(model.state_dict(), expected.state_dict())


def test_clp_goes_by_the_spectral_norm_times_the_gain_of_batch_norm():
    model = nn.Sequential(nn.Conv2d(2, 4, (1, 2)), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(4, 2))
    # Spectral norms 3, 1, 1 and 2, though the first has the Frobenius norm 4.2. Gains 1, 1, 1, 2.
    kernels = [[[3, 0], [0, 3]], [[1, 0], [0, 0]], [[0, 1], [0, 0]], [[2, 0], [0, 0]]]
    model[0].weight.data = torch.tensor(kernels).float().view(4, 2, 1, 2)
    model[1].running_var[3], model[1].bias.data[:] = 0.25, 7
    head = model[3].weight.clone()
    ChannelLipschitzPruning(1).repair(model, context_of(model))  # The limit is 2.25 + 1.5.
    assert (model[1].weight.tolist(), model[1].bias.tolist()) == ([1, 1, 1, 0], [7, 7, 7, 0])
    assert model[3].weight.equal(head)


def test_projection_by_hand():
    """The variances are 4 and 0, so e = (2, 0), and floor = 2 halves the first direction."""
    model = nn.Sequential(nn.Linear(2, 1))
    model[0].weight.data, model[0].bias.data = torch.tensor([[1.0, 10]]), torch.zeros(1)
    inputs = torch.tensor([[-1.0, 5], [3, 5]])
    Project(floor=2, variations=0).repair(model, context_of(model, inputs))
    assert model[0].weight.flatten().tolist() == pytest.approx([0.5, 0])
    assert model(torch.tensor([[1.0, -99]])).item() == pytest.approx(51)  # as at the mean, (1, 5)


def test_a_projected_convolution_ignores_an_unused_channel_and_keeps_clean_outputs():
    layers = nn.Conv2d(2, 3, 3, padding=1, bias=False), nn.BatchNorm2d(3)
    model, clean = nn.Sequential(*layers).eval(), 1 + torch.randn(50, 2, 5, 5)
    marked, clean[:, 1] = clean.clone(), 0
    before = model(clean)
    Project(floor=0.01, variations=0).repair(model, context_of(model, clean))
    torch.testing.assert_close(model(marked), before, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda: nn.Conv1d(4, 2, 3, stride=2, dilation=2), (9,)),
        (lambda: nn.Conv2d(4, 6, (3, 2), padding=(1, 2), groups=2, padding_mode="reflect"), (5, 4)),
        (lambda: nn.Conv2d(4, 2, 3, padding="same"), (2, 2)),
        (lambda: nn.Conv3d(4, 2, 2, padding="valid"), (3, 3, 3)),
    ],
)
def test_every_kind_of_convolution_is_projected(make, size):
    torch.manual_seed(0)
    model, marked = nn.Sequential(make()), torch.randn(80, 4, *size)
    clean = marked.clone()
    clean[:, 3] = 0
    before = model(clean)
    Project(floor=0.001, variations=0).repair(model, context_of(model, clean))
    torch.testing.assert_close(model(marked), before, atol=1e-4, rtol=0)


def test_the_teacher_may_not_stray_from_its_answers_on_clean_samples():
    model = nn.Sequential(nn.Linear(1, 2, bias=False))
    model[0].weight.data = torch.tensor([[np.log(9)], [0]]).float()  # (0.9, 0.1) at x = 1
    context = context_of(model, torch.tensor([[1.0], [-1]]), torch.tensor([0, 1]))
    teacher = Distil(temperature=1, cap=2)._teacher(model, context)
    targets = teacher(torch.tensor([[1.0], [-1]]), torch.tensor([[1.0, 0], [1, 0]]))
    torch.testing.assert_close(targets, torch.tensor([[0.9, 0.1], [0.1, 0.2]]))


def test_boxes_reach_every_corner():
    images = torch.full((2000, 1, 8, 8), 0.5)
    corrupted = Images(torch.eye(8)[None, None]).corrupt(images, patched=1, noise=0)
    assert (corrupted != images).float().mean(dim=0).min() > 0.02


def test_distil_removes_a_backdoor_and_keeps_the_accuracy(play):
    given = "model=mlp", "local.steps=30", "rounds=6", "eval_every=6", "success.unpoisoned=false"
    *_, summary = play(*given, "attack=backdoor", "num_byzantine=2", "repair=distil")
    assert summary["unrepaired_attack_success"] > 0.9 and summary["attack_success"] < 0.3
    assert summary["accuracy"] > summary["unrepaired_accuracy"] - 0.03


@pytest.mark.slow
def test_the_root_set_alone_owes_nothing_to_training_or_to_a_stored_model(play, run):
    stored = run("model=logreg", "rounds=1").path
    starts = ["local.lr=0.1"], ["local.lr=0.5", f"start_from.path={stored}"]
    one, other = (play(*brief("root_alone"), *start)[2]["model_sha256"] for start in starts)
    assert one == other


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("setting", [BATCH_NORM, ("model=mlp", "dataset=breast_cancer")])
def test_it_works_with_batch_norm_and_on_a_table(play, name, setting):
    prunes = ["repair.deviations=1"] * (name == "clp")
    *_, summary = play(*setting, "rounds=1", "num_clients=2", *brief(name), *prunes)
    assert summary["status"] == "finished" and summary["loss"] != summary["unrepaired_loss"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["feature_shift", "distil"])
def test_the_engines_agree(play, name):
    given = "model=mlp", "model.dropout=0.3", "rounds=1", *brief(name)
    loop, *others = (play(*given, f"engine={e}")[2] for e in ("loop", "batched", "compiled"))
    assert [other["loss"] for other in others] == pytest.approx([loop["loss"]] * 2, rel=1e-5)
    assert loop["loss"] != pytest.approx(loop["unrepaired_loss"], rel=1e-3)


@pytest.fixture
def texts(tmp_path):
    lines = (f"a {word} film number {n},{word}" for n in range(90) for word in ("good", "bad"))
    (tmp_path / "texts.csv").write_text("\n".join(["text,label", *lines]))
    return "dataset=text", f"dataset.path={tmp_path / 'texts.csv'}", "model=text_bag"


@pytest.mark.parametrize("name", ["project", "distil"])
def test_text_is_refused_with_the_reason(build, texts, name):
    with pytest.raises(Illegal, match="leave out most words"):
        build(*texts, f"repair={name}")


def test_text_can_be_fine_tuned(play, texts):
    *_, summary = play(*texts, "repair=fine_tune", "repair.steps=20")
    assert summary["loss"] < summary["unrepaired_loss"]


@pytest.mark.parametrize(("name", "cause"), [("clp", "hidden"), ("feature_shift", "has none")])
def test_a_linear_model_is_refused_with_the_reason(build, name, cause):
    with pytest.raises(Illegal, match=cause):
        build(f"repair={name}")


def test_the_manuals_repair(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "repair.md").read_text(encoding="utf-8")
    for text, name in re.findall(r"```\w+\n(# mine/(\S+)\n.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    simulation = byzlab.build(["repair=prune_quiet", "rounds=1"], tmp_path)
    simulation.step()
    assert int((simulation.model()[-1].weight == 0).all(dim=0).sum()) == 30
    del sys.modules["prune_quiet"]
