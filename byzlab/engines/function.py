"""A model as a function of its flat weights, for evaluation, defences and attacks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from byzlab.core.layout import Layout, ModelState
from byzlab.core.reach import Lent
from byzlab.core.threads import PerThread, parallel_map
from byzlab.data.dataset import Split
from byzlab.engines.compiled.gradients import KernelGradients
from byzlab.engines.compiled.machine import Machine
from byzlab.engines.compiled.program import Program
from byzlab.engines.copies import copy_of, layer_of, replicas
from byzlab.engines.dense import dense_outputs
from byzlab.engines.dense_backward import DensePass
from byzlab.engines.plain import PlainForward
from byzlab.engines.traits import Traits
from byzlab.engines.vote import MajorityVote, count_votes, vote_logits
from byzlab.errors import InputError
from byzlab.objectives import Objective
from byzlab.objectives.classification import is_cross_entropy

Samples = Split | tuple[Tensor, Tensor]

_CPU_CHUNK_BYTES = 16 << 20
_GPU_CHUNK_BYTES = 1 << 30
_UNTRIED_SAMPLE_BYTES = 1 << 16


class Slopes(NamedTuple):
    """Of a weighted sum of losses, with respect to each thing that it depends on."""

    weights: Tensor
    losses: Tensor  # which are the slopes of their shares
    inputs: Tensor | None


class ModelFunction(Lent):
    """Each method takes `[d]` weights, or `[k, d]` for k models at once, in evaluation mode.

    Models and samples go through in pieces of a bounded size. `loss` and `predict` can be
    differentiated with respect to weights or inputs that require a gradient.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Objective,
        traits: Traits | None = None,
        program: Program | None = None,
    ) -> None:
        self.objective, self.layout = objective, Layout(model, traits.constants if traits else None)
        self._model, self._traits = model, traits
        self.output_weights = None if traits is None else traits.output_weights
        self.input_shape = None if traits is None else traits.input_shape
        self._like = next(p for p in model.parameters() if p.requires_grad).detach()
        state = model.state_dict()
        self.buffers: Mapping[str, Tensor] = {n: state[n] for n in self.layout.buffer_names}
        self._dense = None if traits is None else traits.dense
        self._replicas = replicas(model, training=False)
        self._featured = replicas(model, training=False)  # Their own weights are written to.
        self._fast = self._replicas
        if traits is not None and traits.by_winograd:
            self._fast = PerThread(lambda: traits.hasten(copy_of(model, training=False)))
        self._plain = None
        if traits is None or traits.unbatchable:
            self._plain = PlainForward(model, is_stateful=traits is not None and traits.stateful)
        self._machines = None if program is None else PerThread(lambda: Machine(program))
        self._kernels = program and KernelGradients(program)
        headless = program and program.without_last_layer()
        self._headless_kernels = headless and KernelGradients(headless)
        self._kernel_loss = None if is_cross_entropy(objective) else objective.loss

    def __deepcopy__(self, _: dict[int, Any]) -> Self:
        return self  # A rule that holds on to it is copied for every rehearsal.

    def with_buffers(self, buffers: Mapping[str, Tensor]) -> Self:
        other = copy(self)
        other.buffers = buffers
        return other

    def predict(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """The model's outputs, such as logits: `[samples, ...]`, or `[k, samples, ...]`."""
        pieces = self._pieces(weights, inputs, lambda outputs, _: outputs)
        outputs = _joined([_joined(parts, 1) for parts in pieces], 0)
        return outputs if weights.ndim == 2 else outputs[0]

    def loss(self, weights: Tensor, samples: Samples) -> Tensor:
        """The objective's mean loss: a scalar, or `[k]`. It is infinite where it would be NaN."""
        inputs, labels = _pair(samples)
        is_of_inputs = torch.is_grad_enabled() and inputs.requires_grad and weights.ndim == 1
        if self._kernels and is_of_inputs and not (weights.requires_grad or labels.requires_grad):
            row, total = self._rows(weights, inputs)[0], torch.zeros((), dtype=torch.float64)
            for part in zip(inputs.split(self._chunk), labels.split(self._chunk), strict=True):
                total = total + self._kernels.mean_loss(row, *part, self._kernel_loss) * len(
                    part[1]
                )
            return _mean(total, len(labels)).to(weights.dtype)

        def sums(outputs: Tensor, part: slice) -> Tensor:
            losses = [self.objective.loss(own, labels[part]) for own in outputs]
            return torch.stack(losses).sum(dim=1, dtype=torch.float64)

        totals = torch.cat([torch.stack(p).sum(dim=0) for p in self._pieces(weights, inputs, sums)])
        means = _mean(totals, len(labels)).to(weights.dtype)
        return means if weights.ndim == 2 else means[0]

    def gradient(self, weights: Tensor, samples: Samples) -> Tensor:
        """The gradient of `loss`, in the shape of `weights`."""
        inputs, labels = _pair(samples)
        rows, chunk = self._rows(weights, inputs), self._chunk

        def gradients_at(group: Tensor) -> Tensor:
            starts = range(0, len(labels), chunk)
            parts = ((inputs[at : at + chunk].detach(), labels[at : at + chunk]) for at in starts)
            return reduce(Tensor.add_, (self._gradients(group, *p, len(labels)) for p in parts))

        height = 1 if self._dense is None or self._kernels else max(1, chunk // len(labels))
        gradients = self._map(gradients_at, rows.detach().split(height))
        return _joined(gradients, 0).to(weights.dtype).view_as(weights)

    def _gradients(self, rows: Tensor, inputs: Tensor, labels: Tensor, count: int) -> Tensor:
        """Of these samples' part in the mean loss of `count`. Only dense models come in stacks."""
        if self._dense is not None and not self._kernels:
            stacked = (values.expand(len(rows), *values.shape) for values in (inputs, labels))
            forward = DensePass(self._dense, self.objective, self.layout.unflatten(rows), *stacked)
            found = forward.gradients(1 / count)
            return torch.cat([found[name].flatten(1) for name in self.layout.shapes], dim=1)
        [row] = rows
        with torch.enable_grad():
            if self._kernels:
                mean = self._kernels.of_weights(row, inputs, labels, self._kernel_loss)
                return mean.mul_(len(labels) / count)[None]
            # One leaf for each parameter: autograd would fill a whole vector for each view.
            leaves = {n: p.requires_grad_() for n, p in self.layout.unflatten(row).items()}
            losses = self.objective.loss(self._forward(leaves, self._own(inputs)), labels)
            (losses.sum() / count).backward(inputs=list(leaves.values()))
        found = {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}
        return self.layout.gather(found, row)[None]

    def weighted_slopes(
        self, rows: Tensor, inputs: Tensor, labels: Tensor, shares: Tensor, of_inputs: bool = False
    ) -> Slopes:
        """For `[k, d]` weights, each with its own few samples and their `[k, samples]` shares."""
        if self._dense is not None:
            forward = DensePass(
                self._dense, self.objective, self.layout.unflatten(rows), inputs, labels
            )
            found = forward.gradients(shares[:, None], of_inputs)
            flat = torch.cat([found[name].flatten(1) for name in self.layout.shapes], dim=1)
            return Slopes(flat, forward.losses, found[""].view_as(inputs) if of_inputs else None)
        gradients, losses, inputs = [], [], inputs.detach().requires_grad_(of_inputs)
        with torch.enable_grad():
            for row, own, wanted, share in zip(rows.detach(), inputs, labels, shares, strict=True):
                leaves = {n: p.requires_grad_() for n, p in self.layout.unflatten(row).items()}
                loss = self.objective.loss(self._forward(leaves, self._own(own), True), wanted)
                (loss * share).sum().backward(inputs=[*leaves.values(), *[inputs] * of_inputs])
                found = {name: p.grad for name, p in leaves.items() if p.grad is not None}
                gradients.append(self.layout.gather(found, row))
                losses.append(loss.detach())
        return Slopes(torch.stack(gradients), torch.stack(losses), inputs.grad)

    def feature_gradient(
        self, weights: Tensor, samples: Samples, head: str, loss: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """For `[d]` weights, the gradient of `loss(features, labels)`, a scalar of the batch.

        The features are the inputs of the output layer, whose name is `head`.
        """
        inputs, labels = _pair(samples)
        if self._headless_kernels:
            return self._headless_kernels.of_weights(weights, inputs, labels, loss)
        module, features = self._featured.mine(), []
        self.layout.write(module, ModelState(weights, self.buffers))
        hook = layer_of(module, head).register_forward_pre_hook(lambda _, x: features.extend(x))
        with torch.enable_grad(), hook:
            module(self._own(inputs))
            if not features:
                raise InputError(f"the model never ran {head}, whose inputs are its features")
            module.zero_grad()
            loss(features[0].flatten(1), labels).backward()
        found = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
        return self.layout.gather(found, weights)

    def module(self, weights: Tensor) -> nn.Module:
        """A copy of the model with these `[d]` weights, for the caller to use as it likes."""
        if len(self._rows(weights)) != 1:
            raise InputError(f"a module holds one model's weights, not {len(weights)}")
        module = copy_of(self._model, training=False)
        self.layout.write(module, ModelState(weights.detach().reshape(-1), self.buffers))
        return module

    def module_of(self, state: ModelState) -> nn.Module:
        if state.is_ensemble:
            return MajorityVote(map(self.module_of, state.members())).eval()
        return self.with_buffers(state.buffers).module(state.weights)

    def outputs(self, state: ModelState, inputs: Tensor) -> Tensor:
        if state.is_ensemble:
            return vote_logits(self.votes(state, inputs))
        return self.with_buffers(state.buffers).predict(state.weights, inputs)

    def votes(self, state: ModelState, inputs: Tensor) -> Tensor:
        """`[samples, classes]`: how many of an ensemble's members give each answer."""
        return count_votes(self.outputs(member, inputs) for member in state.members())

    def judge(self, state: ModelState, samples: Split) -> tuple[Tensor, Tensor]:
        """Each sample's loss, and its outputs as the objective condenses them for its metrics."""
        objective, labels = self.objective, samples.labels
        losses = labels.new_empty(len(labels), dtype=torch.float64)

        def condensed(outputs: Tensor, part: slice) -> Tensor:
            losses[part] = objective.loss(outputs[0], labels[part])
            if not losses[part].isfinite().all():  # Finite outputs can still overflow their loss.
                losses[part] = objective.loss(outputs[0].double(), labels[part])
            return objective.condense(outputs[0], labels[part])

        if state.is_ensemble:
            return losses, condensed(self.outputs(state, samples.inputs)[None], slice(None))
        [parts] = self.with_buffers(state.buffers)._pieces(state.weights, samples.inputs, condensed)
        return losses, _joined(parts, 0)

    def by_shard(
        self, state: ModelState, split: Split, shards: Sequence[np.ndarray], scored: bool = True
    ) -> dict[str, np.ndarray]:
        """Each shard's mean `loss` and, if `scored`, its headline metric; NaN for an empty one."""
        objective, sizes = self.objective, np.array([len(shard) for shard in shards], int)
        if not sizes.any():
            return dict.fromkeys((objective.headline, "loss"), np.full(len(shards), np.nan))
        samples = split.part(np.concatenate(shards))
        losses, outputs = self.judge(state, samples)
        owners = np.repeat(np.arange(len(shards)), sizes)
        sums = np.bincount(owners, losses.cpu().numpy(), len(shards))
        means = {"loss": sums / np.where(sizes > 0, sizes, np.nan)}
        if not scored or objective.headline == "loss":
            return means
        parts = zip(*(v.split(sizes.tolist()) for v in (outputs, samples.labels)), strict=True)
        scores = [objective.score(*part) if len(part[1]) else np.nan for part in parts]
        return {objective.headline: np.array(scores), **means}

    @property
    def _chunk(self) -> int:
        """How many samples, over all its models, one piece may have."""
        budget = _CPU_CHUNK_BYTES if self._like.device.type == "cpu" else _GPU_CHUNK_BYTES
        each = _UNTRIED_SAMPLE_BYTES if self._traits is None else self._traits.activation_bytes
        return max(16, budget // max(1, each))

    def _pieces(
        self, weights: Tensor, inputs: Tensor, finish: Callable[[Tensor, slice], Tensor]
    ) -> list[list[Tensor]]:
        """`finish` of the outputs for each group of models, and each part of the samples."""
        rows, chunk, traits = self._rows(weights, inputs), self._chunk, self._traits
        tracks = torch.is_grad_enabled() and (weights.requires_grad or inputs.requires_grad)
        machines = None if tracks else self._machines
        # On a CPU, stacked convolutions lose to one model on each thread.
        stacks = traits and not (traits.unbatchable or (traits.convolutional and rows.is_cpu))
        height = max(1, chunk // len(inputs)) if stacks else 1

        def run(piece: tuple[Tensor, slice]) -> Tensor:
            group, part = piece
            with torch.set_grad_enabled(tracks):
                if machines is not None:
                    own = [machines.mine().logits(row, inputs[part]) for row in group]
                    return finish(_joined([outputs[None] for outputs in own], 0), part)
                forward = partial(self._forward, inputs=self._own(inputs[part]), tracks=tracks)
                if len(group) == 1 or self._dense is not None:
                    own = [forward(self.layout.unflatten(row)) for row in group]
                    return finish(_joined([outputs[None] for outputs in own], 0), part)
                return finish(vmap(forward)(self.layout.unflatten(group)), part)

        parts = [slice(start, start + chunk) for start in range(0, len(inputs), chunk)]
        pieces = list(product(rows.split(height), parts))
        done = list(map(run, pieces)) if tracks else self._map(run, pieces)
        return [done[start : start + len(parts)] for start in range(0, len(done), len(parts))]

    def _forward(
        self, parameters: dict[str, Tensor], inputs: Tensor, tracks: bool = False
    ) -> Tensor:
        """`tracks`: the caller gets the graph, and may differentiate it twice."""
        if self._dense is not None:
            return dense_outputs(self._dense, parameters, inputs)
        tensors = {**parameters, **self.buffers}
        if self._plain is not None:
            return self._plain(tensors, inputs)
        return functional_call(
            (self._replicas if tracks else self._fast).mine(), tensors, (inputs,)
        )

    def _map(self, work: Callable[[Any], Tensor], pieces: Iterable[Any]) -> list[Tensor]:
        if self._traits is not None and self._traits.draws_in_evaluation:
            return list(map(work, pieces))  # Threads would take their draws in any order.
        return parallel_map(work, pieces, self._like.device)

    def _own(self, inputs: Tensor) -> Tensor:
        """A copy, since a `forward` may edit its input in place."""
        if self._dense is not None:
            return inputs
        arranged = inputs if self._traits is None else self._traits.arrange(inputs)
        return inputs.clone() if arranged is inputs else arranged

    def _rows(self, weights: Tensor, inputs: Tensor | None = None) -> Tensor:
        size = self.layout.size
        found = list(weights.shape) if isinstance(weights, Tensor) else type(weights).__name__
        if not isinstance(found, list) or found[-1:] != [size] or len(found) > 2 or 0 in found:
            raise InputError(f"the model's weights are [{size}] or [k, {size}], not {found}")
        if inputs is not None and not (isinstance(inputs, Tensor) and len(inputs)):
            raise InputError("the model needs a tensor of one or more inputs")
        return weights.to(self._like).reshape(-1, size)


def _pair(samples: Samples | None) -> tuple[Tensor, Tensor]:
    if samples is None:
        raise InputError("there are no samples: a rule gets context.root_data if it sets root_size")
    return (samples.inputs, samples.labels) if isinstance(samples, Split) else samples


def _mean(totals: Tensor, count: int) -> Tensor:
    # Sorting and argmin would otherwise take a model that has overflowed for the best.
    return torch.where(totals.isnan(), torch.inf, totals / count)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
