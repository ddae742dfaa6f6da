"""What a run would tell a defence, for one that is called on a matrix."""

from dataclasses import replace
from typing import Literal

from torch import Tensor, nn

from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction, Samples
from byzlab.errors import InputError
from byzlab.objectives import Classification, Objective
from byzlab.protocol.judgement import Context

from .toy import ToyModel

Model = nn.Module | Literal["toy"] | None


def with_model(
    context: Context,
    model: Model,
    root_data: Samples | None,
    objective: Objective | None,
    root_size: int,
    like: Tensor,
) -> Context:
    """A rule with a root set gets the toy, if it is given no model. `like` is one row."""
    if root_data is not None and not isinstance(root_data, Split):
        root_data = Split(*root_data)
    if not isinstance(model, nn.Module):
        if model not in (None, "toy") or root_data is not None:
            raise InputError("model must be an nn.Module or, without root_data, 'toy'")
        if model is None and not root_size:
            return context
        model = ToyModel(like, was_asked_for=model == "toy")
        root_data = model.samples(root_size) if root_size else None
    function = ModelFunction(model, objective or Classification())
    if function.layout.size != len(like):
        raise InputError(f"the model has {function.layout.size} weights, and a row {len(like)}")
    weights = (
        function.layout.read(model).weights.to(like) if context.weights is None else context.weights
    )
    layout = None if isinstance(model, ToyModel) else function.layout  # The toy has no layers.
    return replace(context, weights=weights, layout=layout, model=function, root_data=root_data)
