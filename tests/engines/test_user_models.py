"""Ordinary modules work from start to end, or are refused before anything is written."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import byzlab
from byzlab.core.layout import saved_tensors
from byzlab.data.digits import digits
from byzlab.store.migrations import migrated_checkpoint
from tests.engines import zoo

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def head(*layers):
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(64, 10))


def tied():
    model = head(nn.Linear(64, 64), nn.Linear(64, 64), nn.Linear(64, 64).requires_grad_(False))
    model[2].weight = model[1].weight
    return model


def closing_over():
    layer = nn.Linear(64, 64)
    return head(zoo.Part(lambda _, x: layer(x), layer=layer))


def write_on_a_short_batch(self, x):
    if 4 < len(x) < 32 and self.training:
        self.seen += 1
    return x


def masked():
    mask = torch.tensor([[0.0] * 63 + [-torch.inf]])
    return head(
        zoo.Part(lambda self, x: (x + self.mask).exp() * self.one, mask=mask, one=torch.ones(1))
    )


WORKING = {
    "parallel": lambda: nn.DataParallel(head()),
    "script": lambda: torch.jit.script(head()),
    "lazy": lambda: head(nn.LazyLinear(64), nn.LazyBatchNorm1d()),
    "weight_norm": lambda: head(nn.utils.weight_norm(nn.Linear(64, 64))),
    "extra_state": lambda: nn.Sequential(zoo.Versioned(1, 1, 1), *head()),
    "tied": tied,
    "masked": masked,
    "named_file": lambda: zoo.Part(
        lambda self, x: self.head(x) * self.file, head=head(), file=torch.ones(1)
    ),
}
REFUSED = {
    "bfloat16": lambda: head().bfloat16(),
    "complex": lambda: head().to(torch.complex64),
    "make it a method": closing_over,
    "deepcopy fails": lambda: head(zoo.Part(lambda _, x: x, lines=(n for n in range(3)))),
    "never used": lambda: head(zoo.Part(lambda _, x: x, spare=nn.LazyLinear(3))),
    "no trainable": lambda: head().requires_grad_(False),
}
OTHERS = {
    "squeezes": lambda: nn.Sequential(*head(), zoo.Part(lambda _, x: x.squeeze())),
    "spatial norm": lambda: nn.Sequential(nn.BatchNorm2d(1), *head()),
    "edits": lambda: nn.Sequential(zoo.Part(lambda _, x: x.sub_(0.3).div_(0.4)), *head()),
    "writes late": lambda: head(zoo.Part(write_on_a_short_batch, seen=torch.zeros(()))),
    "drawn": lambda: head(
        zoo.Part(lambda self, x: x * self.by, by=torch.tensor(np.random.rand() + random.random()))
    ),
}


def make(kind):
    return (WORKING | REFUSED | OTHERS)[kind]()


def own(kind, *overrides):
    model = "model=custom", f"model._target_={__name__}.make", f'+model.kind="{kind}"'
    return [*model, "num_clients=4", "rounds=2", *overrides]


@pytest.mark.filterwarnings("ignore:Complex modules")
@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_run_is_refused_before_anything_is_written(message, run, tmp_path):
    with pytest.raises(byzlab.InputError, match=message):
        run(*own(message))
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("kind", WORKING)
def test_the_saved_model_scores_in_plain_torch_what_the_summary_says(kind, run):
    result, model, test = run(*own(kind)), make(kind), digits().test
    with np.load(result.path / "model.npz") as saved:
        tensors = {name: torch.from_numpy(values) for name, values in saved.items()}
    assert tensors.keys() == saved_tensors(model).keys()
    model.load_state_dict(tensors, strict=False)
    loss = nn.functional.cross_entropy(model.eval()(test.inputs), test.labels).item()
    assert result.summary["loss"] == pytest.approx(loss, rel=1e-5)
    assert loss < np.log(10)


def test_constant_buffers_are_not_sent(run):
    assert run(*own("masked")).summary["bytes_read"] == 2 * 4 * 650 * 4


@pytest.mark.parametrize("schedule", ["synchronous", "asynchronous"])
def test_a_checkpoint_of_format_1_that_holds_constant_buffers_resumes(schedule):
    settings = own("named_file", f"schedule={schedule}", "resources=lognormal")
    unbroken, resumed = byzlab.build(settings), byzlab.build(settings)
    unbroken.step()
    state = unbroken.state_dict()
    flying = state["server"]["schedule"]["models"]
    state["server"]["buffers"] = {"file": torch.ones(1)}
    flying.update({r: (m[0], {"file": torch.ones(1)}) for r, m in flying.items()})
    state["progress"] |= state.pop("measures")["Costs"]
    stored = {
        "simulation": state | {"assessor": unbroken.measures["ClientEvaluation"].state_dict()}
    }
    resumed.load_state_dict(migrated_checkpoint(stored, resumed.workload)["simulation"])
    assert resumed.step() == unbroken.step()
    assert not resumed.server.model.buffers


@pytest.mark.parametrize("engine", ["auto", "loop"])
def test_a_buffer_that_was_taken_for_constant_is_never_lost_in_silence(engine, run):
    with pytest.raises(byzlab.InputError, match=r"1\.seen changed in training"):
        run(*own("writes late", "num_clients=20", f"engine={engine}"))


@pytest.mark.parametrize("engine", ["auto", "loop"])
def test_a_forward_that_edits_its_input_leaves_the_data_alone(engine):
    simulation = byzlab.build(
        own("edits", f"engine={engine}", "selection=power_of_choice", "per_round=2")
    )
    splits = simulation.workload.data.dataset.train, simulation.workload.data.dataset.test
    simulation.step()
    for split, fresh in zip(splits, (digits().train, digits().test), strict=True):
        assert split.inputs is not fresh.inputs and torch.equal(split.inputs, fresh.inputs)


def test_batches_of_one_are_refused_only_for_a_model_that_cannot_take_them(run):
    for settings in (["model.batch_norm=true"], own("squeezes")):
        with pytest.raises(byzlab.InputError, match=r"local\.batch_size"):
            run(*settings, "local.batch_size=1")
    assert (
        run(*own("spatial norm", "local.batch_size=1", "local.steps=40")).summary["accuracy"] > 0.3
    )


def test_a_model_that_draws_as_it_is_built_follows_the_seed():
    first, again, other = (byzlab.build(own("drawn", f"seed={s}")).model()[1].by for s in (0, 0, 1))
    assert first == again != other
