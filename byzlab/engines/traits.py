"""What a model can be trained with, found by trying it on a few samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.core.layout import masks_of
from byzlab.core.randomness import Keys
from byzlab.data.dataset import Split
from byzlab.engines.copies import copy_of
from byzlab.engines.dense import Dense, dense_layers, dense_outputs
from byzlab.engines.dispatch import FlopCounter
from byzlab.engines.last_matrix import output_weights
from byzlab.engines.memory_format import (
    channels_last_copy,
    crashes_channels_last,
    with_filters_last,
)
from byzlab.engines.side_effects import SideEffects, is_stock, tampering, watch
from byzlab.engines.trial import mismatch
from byzlab.engines.user_models import first_copy, unfit
from byzlab.engines.winograd_layers import with_winograd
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
    mixes_samples: bool  # as BatchNorm does
    takes_one_sample: bool  # as a batch, in training
    takes_padding: bool  # samples that count for nothing can be added to a batch
    stateful: bool  # running it changes something that doesn't travel with its weights
    draws_in_evaluation: bool
    constants: frozenset[str]  # the buffers that training leaves alone
    unbatchable: str | None  # why it can't run for several clients at once
    trains_alone: bool = False  # it is `unbatchable`, but each thread can train a client of its own
    by_winograd: bool = False  # its 3x3 convolutions go through that kernel
    output_weights: tuple[str, ...] | None = None  # its output layer's matrix, if that was traced
    input_shape: tuple[int, ...] | None = None  # of one sample, if its values are real numbers
    dense: tuple[Dense, ...] | None = None  # its layers, if it has no others

    def arrange(self, inputs: Tensor) -> Tensor:
        """A batch in the memory format that the model runs fastest on."""
        return channels_last_copy(inputs) if self.channels_last else inputs

    def hasten(self, copy: nn.Module) -> nn.Module:
        """A copy of the model, changed to have the layers that it runs fastest with."""
        return with_winograd(copy) if self.by_winograd else copy


def trial_samples(samples: Split) -> Split:
    return samples.take(np.arange(_TRIAL_SAMPLES) % len(samples))


def inspect_model(model: nn.Module, samples: Split, objective: Objective) -> Traits:
    """The model's traits; an `InputError` if it doesn't fit the data or the objective."""
    tried = trial_samples(samples)
    inputs = tried.inputs
    with Keys(0).global_generators(inputs.device, "trial"), torch.enable_grad():
        model.zero_grad()
        if (layers := dense_layers(model, inputs)) is not None:
            outputs = dense_outputs(layers, dict(model.named_parameters()), inputs).detach()
            if not _try_objective(objective, outputs, tried.labels):
                return _dense_traits(layers, inputs)
        outputs, forward_flops, training_flops, saved = _measure(first_copy(model), inputs)
        _refuse_shared_weights(model)
        loss_mixes_samples = _try_objective(objective, outputs, tried.labels)
        training, testing = (watch(model, inputs, mode) for mode in (True, False))
        obstacle = tampering(model) or training.obstacle or testing.obstacle
        if loss_mixes_samples:
            obstacle = "a sample's loss depends on its batch"
        convolutional = any(isinstance(layer, nn.Conv2d) for layer in model.modules())
        channels_last = (
            convolutional
            and inputs.ndim == 4
            and not crashes_channels_last(model, inputs)
            and _accepts(with_filters_last(model), channels_last_copy(inputs), outputs.shape)
        )
        arrange: Callable[[Tensor], Tensor] = channels_last_copy if channels_last else torch.clone
        obstacle = obstacle or mismatch(model, inputs, arrange)
        trains_alone = (
            bool(training.unknown or testing.unknown)
            and training.runs_alone
            and testing.runs_alone
            and inputs.is_cpu
            and not (tampering(model) or loss_mixes_samples)
            and mismatch(model, inputs, torch.clone, stacks=False) is None
        )
        mixes_samples = _mixes_samples(model, inputs)
        return Traits(
            forward_flops // len(inputs),
            training_flops // len(inputs),
            saved // len(inputs),
            convolutional,
            channels_last and obstacle is None,
            mixes_samples,
            takes_one_sample=_accepts(model, inputs[:1].clone(), (1, *outputs.shape[1:])),
            takes_padding=is_stock(model) and not mixes_samples,
            stateful=bool(training.keeps or testing.keeps),
            draws_in_evaluation=testing.draws,
            constants=_constants(model, training),
            unbatchable=obstacle,
            trains_alone=trains_alone,
            input_shape=tuple(inputs.shape[1:]) if inputs.is_floating_point() else None,
            output_weights=output_weights(copy_of(model, training=False), inputs),
        )


def _dense_traits(layers: tuple[Dense, ...], inputs: Tensor) -> Traits:
    """What trying the model would find."""
    products = [2 * layer.inputs * layer.outputs for layer in layers]
    saved = sum(layer.inputs + layer.relu * layer.outputs for layer in layers)
    return Traits(
        forward_flops=sum(products),
        training_flops=3 * sum(products) - products[0],  # The inputs need no gradient.
        activation_bytes=saved * inputs.itemsize,
        convolutional=False,
        channels_last=False,
        mixes_samples=False,
        takes_one_sample=True,
        takes_padding=True,
        stateful=False,
        draws_in_evaluation=False,
        constants=frozenset(),
        unbatchable=None,
        output_weights=() if layers[-1].is_margin else (layers[-1].weight,),
        input_shape=tuple(inputs.shape[1:]),
        dense=layers,
    )


def _refuse_shared_weights(template: nn.Module) -> None:
    for name, parameter in template.named_parameters():
        if parameter.grad is not None:
            raise InputError(
                f"a copy of the model still uses the original's {name}, so no client could train "
                "it: a lambda or an inner function holds on to that layer; make it a method"
            )


def _constants(model: nn.Module, training: SideEffects) -> frozenset[str]:
    """A model that counts its steps may write to any buffer later, so only its masks are safe."""
    untouched = frozenset(name for name, _ in model.named_buffers()) - training.written
    layers = dict(model.named_modules(remove_duplicate=False))
    owners = (layers[name.rpartition(".")[0]] for name in training.written)
    may_count = training.keeps or not all(map(is_stock, owners))
    return untouched & masks_of(model) if may_count else untouched


def _accepts(template: nn.Module, inputs: Tensor, shape: tuple[int, ...]) -> bool:
    try:
        outputs = copy_of(template, training=True)(inputs)
        outputs.sum().backward()
    except Exception:  # A user's module can fail in any way.
        return False
    return bool(outputs.shape == shape)


def _measure(model: nn.Module, inputs: Tensor) -> tuple[Tensor, int, int, int]:
    saved_bytes = 0
    weights = {parameter.data_ptr() for parameter in model.parameters()}

    def count(tensor: Tensor) -> Tensor:
        nonlocal saved_bytes
        if tensor.layout == torch.strided and tensor.data_ptr() not in weights:
            saved_bytes += tensor.nbytes
        return tensor

    with FlopCounter() as counter:
        try:
            with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
                outputs = model(inputs.clone())
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise unfit(inputs, error) from error
        if not isinstance(outputs, Tensor):
            raise InputError(f"the model must return a tensor, not {type(outputs).__name__}")
        forward_flops = counter.total
        if not outputs.requires_grad:
            raise InputError("the model's outputs don't depend on any of its trainable parameters")
        outputs.sum().backward()
    return outputs.detach(), forward_flops, counter.total, saved_bytes


def _try_objective(objective: Objective, outputs: Tensor, labels: Tensor) -> bool:
    """Whether a sample's loss depends on the others'. Raises if a hook gives the wrong thing."""
    name = type(objective).__name__
    objective.check_outputs(outputs, len(labels))
    losses = objective.loss(outputs, labels)
    found = list(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
    if found != [len(labels)]:
        raise InputError(f"{name}.loss must give one value a sample, {[len(labels)]}, not {found}")
    metrics = objective.metrics(objective.condense(outputs, labels), labels)
    if objective.headline not in (names := {"loss", *metrics}):
        raise InputError(f"{name}.headline: {unknown('metric', objective.headline, names)}")
    doubled = objective.loss(*(torch.cat([part[:1], part]) for part in (outputs, labels)))
    return not torch.allclose(doubled[1:], losses, rtol=1e-5, equal_nan=True)


def _mixes_samples(model: nn.Module, inputs: Tensor) -> bool:
    """Whether a sample's output, or a buffer, depends on the rest of its batch."""
    results = []
    for batch in (inputs, inputs[:1].expand_as(inputs)):
        with Keys(0).global_generators(inputs.device, "trial"), torch.no_grad():
            trial = copy_of(model, training=True)
            outputs = trial(batch.clone(memory_format=torch.contiguous_format))
            results.append([outputs[0], *(buffer.to_dense() for buffer in trial.buffers())])
    return not all(map(torch.equal, *results))
