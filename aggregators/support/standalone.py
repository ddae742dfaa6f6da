"""The context for a defence that is called on a matrix, outside a run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from torch import Tensor, nn

from byzlab.data.dataset import Dataset, Split
from byzlab.engines.function import ModelFunction, Samples
from byzlab.errors import InputError
from byzlab.evaluation.validators import class_losses
from byzlab.objectives import Classification, Objective
from byzlab.protocol.judgement import Context

from .toy import ToyModel

Model = nn.Module | Literal["toy"] | None

_TOY_SAMPLES = 200


def with_model(
    context: Context,
    model: Model,
    root_data: Samples | None,
    objective: Objective | None,
    root_size: int,
    like: Tensor,
    runs_model: bool = False,
) -> Context:
    """A rule that needs a model or a root set and has none gets a toy. `like` is one row."""
    if root_data is not None and not isinstance(root_data, Split):
        root_data = Split(*root_data)
    if not isinstance(model, nn.Module):
        if model not in (None, "toy") or root_data is not None:
            raise InputError("model must be an nn.Module or, without root_data, 'toy'")
        if model is None and not (root_size or runs_model):
            return context
        model = ToyModel(like, was_asked_for=model == "toy")
        root_data = model.samples(root_size or _TOY_SAMPLES) if root_size or runs_model else None
    function = ModelFunction(model, objective or Classification())
    if function.layout.size != len(like):
        raise InputError(f"the model has {function.layout.size} weights, and a row {len(like)}")
    weights = (
        function.layout.read(model).weights.to(like) if context.weights is None else context.weights
    )
    layout = None if isinstance(model, ToyModel) else function.layout  # The toy has no layers.
    context = replace(context, weights=weights, layout=layout, model=function, root_data=root_data)
    if root_data is None:
        return context
    if root_data.inputs.is_floating_point():
        function.input_shape = tuple(root_data.inputs.shape[1:])
    return replace(context, validate=partial(_validate_by_turns, function, root_data))


def _validate_by_turns(
    function: ModelFunction,
    samples: Split,
    weights: Tensor,
    ids: Sequence[int],
    per_class: int,
    author: int | None = None,
) -> np.ndarray:
    """With no clients to ask, the samples are dealt out to these ids, who answer honestly."""
    dataset = Dataset(samples, samples, int(samples.labels.max()) + 1)
    shards = [np.arange(turn, len(samples), len(ids)) for turn in range(len(ids))]
    return class_losses(function, weights, dataset, shards, per_class)[0]
