"""The sizes that a model is built with, and its inputs' dtype."""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset
from byzlab.errors import InputError


class WithData(NamedTuple):
    """What a builder returns in place of a model, if it has changed the data `for_dataset`."""

    model: nn.Module
    dataset: Dataset


def sizes_for(dataset: Dataset) -> dict[str, Any]:
    """The arguments that a model's builder gets, if it names them."""
    sizes: dict[str, Any] = {"input_shape": dataset.input_shape, "num_classes": dataset.num_classes}
    sizes["for_dataset"] = dataset
    if dataset.has_token_labels:
        sizes |= {"vocabulary_size": dataset.num_classes, "per_token": True}
    if (vocabulary := dataset.vocabulary) and not dataset.train.inputs.is_floating_point():
        sizes |= {"vocabulary_size": vocabulary.size, "padding_id": vocabulary.padding}
    return sizes


def typed_for(model: nn.Module, dataset: Dataset) -> Dataset:
    """Integer inputs as they are, as int64 or as float32: the first that the model accepts.

    They may be token ids or counts, and only the model can say which.
    """
    tried = dataset.train.inputs[:1]
    if tried.is_floating_point():
        return dataset
    for dtype in dict.fromkeys((tried.dtype, torch.int64, torch.float32)):
        if _accepts(model, torch.cat([tried, tried]).to(dtype)):
            if dtype.is_floating_point and dataset.vocabulary is not None:
                raise InputError(
                    "this model would read token ids as quantities: choose model=text_bag or "
                    "model=lstm, or give it a bag of words with dataset.bag=true"
                )
            return dataset.with_inputs(dtype)
    return dataset


def _accepts(model: nn.Module, inputs: Tensor) -> bool:
    try:
        with Keys(0).global_generators(inputs.device, "trial"), torch.no_grad():
            deepcopy(model)(inputs)
    except Exception:  # If no type will do, the model's inspection reports why.
        return False
    return True
