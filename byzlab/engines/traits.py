"""What a model can be trained with, found by trying it on a few samples."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.utils.flop_counter import FlopCounterMode

from byzlab.core.randomness import Keys
from byzlab.data.dataset import Split
from byzlab.engines.last_matrix import output_weights
from byzlab.errors import InputError, unknown
from byzlab.objectives import Objective

_TRIAL_SAMPLES = 4


@dataclass(frozen=True)
class Traits:
    forward_flops: int  # per sample
    training_flops: int  # per sample, forward and backward
    activation_bytes: int  # per sample, saved for the backward pass
    convolutional: bool
    channels_last: bool  # it is convolutional, and accepts that memory format
    mixes_samples: bool  # as BatchNorm does, so its batches can't be padded
    unbatchable: str | None  # why `vmap` can't train it
    output_weights: tuple[str, ...] | None = None  # its output layer's matrix, if that was traced

    def arrange(self, inputs: Tensor) -> Tensor:
        """A batch in the memory format that the model runs fastest on."""
        return _channels_last(inputs) if self.channels_last else inputs


def inspect_model(model: nn.Module, samples: Split, objective: Objective) -> Traits:
    """The model's traits; an `InputError` if it doesn't fit the data or the objective."""
    tried = samples.take(np.arange(_TRIAL_SAMPLES) % len(samples))
    inputs = tried.inputs
    with Keys(0).global_torch(inputs.device, "trial"), torch.enable_grad():
        outputs, forward_flops, training_flops, saved = _measure(deepcopy(model), inputs)
        loss_mixes_samples = _try_objective(objective, outputs, tried.labels)
        convolutional = any(isinstance(layer, nn.Conv2d) for layer in model.modules())
        return Traits(
            forward_flops // len(inputs),
            training_flops // len(inputs),
            saved // len(inputs),
            convolutional,
            channels_last=convolutional
            and inputs.ndim == 4
            and not any(map(_crashes_channels_last, model.modules()))
            and _failure(lambda: deepcopy(model)(_channels_last(inputs)).sum().backward()) is None,
            mixes_samples=_mixes_samples(model, inputs),
            unbatchable="a sample's loss depends on its batch"
            if loss_mixes_samples
            else _failure(lambda: _train_stacked(deepcopy(model), inputs)),
            output_weights=output_weights(deepcopy(model), inputs),
        )


def _channels_last(inputs: Tensor) -> Tensor:
    # Unlike `contiguous`, this restrides one-channel images too.
    return torch.empty_like(inputs, memory_format=torch.channels_last).copy_(inputs)


def _crashes_channels_last(layer: nn.Module) -> bool:
    """torch 2.13 corrupts memory in the CPU backward pass of a narrow, strided 1x1 convolution."""
    return (
        isinstance(layer, nn.Conv2d)
        and layer.kernel_size == (1, 1)
        and layer.stride != (1, 1)
        and layer.in_channels < 16
    )


def _measure(model: nn.Module, inputs: Tensor) -> tuple[Tensor, int, int, int]:
    saved_bytes = 0
    weights = {parameter.data_ptr() for parameter in model.parameters()}

    def count(tensor: Tensor) -> Tensor:
        nonlocal saved_bytes
        saved_bytes += 0 if tensor.data_ptr() in weights else tensor.nbytes
        return tensor

    with FlopCounterMode(display=False) as counter:
        try:
            with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
                outputs = model.train()(inputs)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            given = f"{inputs.dtype} inputs of shape {list(inputs.shape[1:])}"
            raise InputError(f"the model fails on {given}: {_first_line(error)}") from error
        if not isinstance(outputs, Tensor):
            raise InputError(f"the model must return a tensor, not {type(outputs).__name__}")
        forward_flops = counter.get_total_flops()
        outputs.sum().backward()
    return outputs.detach(), forward_flops, counter.get_total_flops(), saved_bytes


def _try_objective(objective: Objective, outputs: Tensor, labels: Tensor) -> bool:
    """Whether a sample's loss depends on the others'. Raises if a hook gives the wrong thing."""
    name = type(objective).__name__
    objective.check_outputs(outputs, len(labels))
    losses = objective.loss(outputs, labels)
    found = list(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
    if found != [len(labels)]:
        raise InputError(f"{name}.loss must give one value a sample, {[len(labels)]}, not {found}")
    if objective.headline not in (names := {"loss", *objective.metrics(outputs, labels)}):
        raise InputError(f"{name}.headline: {unknown('metric', objective.headline, names)}")
    doubled = objective.loss(*(torch.cat([part[:1], part]) for part in (outputs, labels)))
    return not torch.allclose(doubled[1:], losses, rtol=1e-5, equal_nan=True)


def _mixes_samples(model: nn.Module, inputs: Tensor) -> bool:
    """Whether a sample's output, or a buffer, depends on the rest of its batch."""
    results = []
    for batch in (inputs, inputs[:1].expand_as(inputs).contiguous()):
        with Keys(0).global_torch(inputs.device, "trial"), torch.no_grad():
            trial = deepcopy(model).train()
            results.append([trial(batch)[0], *trial.buffers()])
    return not all(map(torch.equal, *results))


def _train_stacked(model: nn.Module, inputs: Tensor) -> None:
    def forward(tensors: dict[str, Tensor], batch: Tensor) -> Tensor:
        return functional_call(model.train(), tensors, (batch,))

    named = (*model.named_parameters(), *model.named_buffers())
    with warnings.catch_warnings():
        # Without a batching rule, vmap loops over rows and is slower than the loop engine.
        warnings.filterwarnings("error", "There is a performance drop")
        stacked = {name: torch.stack([tensor] * 2) for name, tensor in named}
        vmap(forward)(stacked, torch.stack([inputs] * 2)).sum().backward()


def _failure(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except Exception as error:  # A user's module can fail in any way under a transform.
        return _first_line(error)
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
