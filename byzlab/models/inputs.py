"""Whole numbers may be token ids or counts, and only the model can say which."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from byzlab.core.randomness import Keys
from byzlab.data.dataset import Dataset


def typed_for(model: nn.Module, dataset: Dataset) -> Dataset:
    """Integer inputs as they are, as int64 or as float32: the first that the model accepts."""
    tried = dataset.train.inputs[:1]
    if tried.is_floating_point():
        return dataset
    for dtype in dict.fromkeys((tried.dtype, torch.int64, torch.float32)):
        if _accepts(model, torch.cat([tried, tried]).to(dtype)):
            return dataset.with_inputs(dtype)
    return dataset


def _accepts(model: nn.Module, inputs: Tensor) -> bool:
    try:
        with Keys(0).global_generators(inputs.device, "trial"), torch.no_grad():
            deepcopy(model)(inputs)
    except Exception:  # If no type will do, the model's inspection reports why.
        return False
    return True
