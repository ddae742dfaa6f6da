import pytest
import torch
from torch import nn

import byzlab
from aggregators import Context, Updates, create
from aggregators.support.output_layer import find_output_layer
from byzlab.core.history import History
from byzlab.core.layout import Layout
from byzlab.core.randomness import Keys


def context_of(**layers):
    return Context(1, 0, History(), Keys(0), layout=Layout(nn.ModuleDict(layers)))


@pytest.mark.parametrize(
    "layers",
    [
        {"body": nn.Linear(6, 5), "head": nn.Linear(5, 3)},
        {"head": nn.Linear(5, 3), "first": nn.Linear(6, 7), "second": nn.Linear(7, 5)},
        {"body": nn.Linear(6, 5), "head": nn.Linear(5, 3), "positions": nn.Embedding(9, 6)},
        {"head": nn.Linear(20, 3), "body": nn.Conv2d(1, 5, 3)},
        {"body": nn.Linear(6, 3), "more": nn.Linear(3, 3), "head": nn.Linear(3, 3)},
        {"head": nn.Linear(5, 3)},
        {"words": nn.Embedding(9, 4), "head": nn.Linear(5, 3), "body": nn.LSTM(4, 5)},
    ],
)
def test_shapes_give_the_head_wherever_it_is_defined(layers):
    context = context_of(**layers)
    layer, slices = find_output_layer(context, ""), context.layout.slices
    assert (layer.outputs, layer.weight, layer.bias) == (
        3,
        slices["head.weight"],
        slices["head.bias"],
    )


@pytest.mark.parametrize("name", ["history_guard", "foolsgold"])
def test_a_rule_logs_that_it_found_no_output_layer(name):
    context = context_of(body=nn.Linear(6, 5), head=nn.Linear(5, 3), aside=nn.Linear(5, 9))
    outcome = create(name).step(Updates.of(torch.randn(8, context.layout.size)), context)
    assert "could be any of head.weight, aside.weight" in outcome.log["output_layer"]


class Misleading(nn.Module):
    """Every matrix is as tall as the head, and one that is never used is applied after it."""

    def __init__(self, frozen=False):
        super().__init__()
        self.head = nn.Linear(10, 10).requires_grad_(not frozen)
        self.body, self.aside = nn.Linear(64, 7 if frozen else 10), nn.Linear(10, 10)

    def forward(self, inputs):
        features = self.body(inputs.flatten(1))
        outputs = self.head(nn.functional.pad(features, (0, 10 - features.shape[1])))
        self.aside(outputs)
        return outputs.to(self.body.weight.dtype)


@pytest.mark.parametrize(("frozen", "found"), [(False, "head.weight"), (True, None)])
def test_a_run_watches_the_model_to_find_its_head(frozen, found):
    model = f"model={{_target_:{__name__}.Misleading,frozen:{frozen}}}"
    plan = byzlab.build(["~model", f"+{model}"]).server.plan
    context = Context(1, 0, History(), Keys(0), layout=plan.layout, model=plan.function)
    layer = find_output_layer(context, "")
    assert (layer and layer.weight) == plan.layout.slices.get(found)
