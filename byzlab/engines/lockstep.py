"""A few clients trained in lockstep, with their weights as the rows of one matrix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from byzlab.engines.batches import Batches
from byzlab.engines.corrections import correct, is_corrected, project
from byzlab.engines.dropout import dropout_keys
from byzlab.engines.optimizers import VectorOptimizer
from byzlab.engines.workload import Workload


class Lockstep:
    """SGD as `torch.optim.SGD` does it, for all of these clients at once.

    The longest task comes first, so those still training are always the first rows, and finished
    ones are out of reach of momentum and weight decay.
    """

    def __init__(
        self,
        workload: Workload,
        model: nn.Module,
        clients: Sequence[Batches],
        velocity: Tensor | None,
    ) -> None:
        self._workload, self._model, self._clients = workload, model, clients
        layout, device = workload.layout, workload.device
        tasks = [batches.task for batches in clients]
        self.weights = torch.stack([task.start.weights for task in tasks])
        self.buffers = {
            name: torch.stack([task.start.buffers[name] for task in tasks])
            for name in layout.buffer_names
        }
        self.loss_sums = self.weights.new_zeros(len(tasks))
        self.optimizers: Sequence[VectorOptimizer] = ()  # one for each row, in place of plain SGD

        self._parameters = layout.unflatten(self.weights)
        self._keys = (
            {}
            if workload.traits.dense
            else dropout_keys(model, [*map(workload.dropout_seed, tasks)], device)
        )
        self._velocity = None if velocity is None else layout.unflatten(velocity)
        self._is_corrected = any(is_corrected(workload.local, task) for task in tasks)
        self._is_projected = any(task.projection is not None for task in tasks)
        self._rates = self.weights.new_tensor([task.instruction.lr for task in tasks])
        self._alters = any(batches.alters for batches in clients)

        self._lengths, samples = _pad([batches.steps for batches in clients], self._width(None))
        self._samples = torch.from_numpy(samples).to(device)
        lengths = self._lengths[..., None]
        shares = (np.arange(samples.shape[-1]) < lengths) / np.maximum(lengths, 1)
        self._sample_weights = torch.from_numpy(shares).to(self.weights)

    @torch.no_grad()
    def train(self) -> None:
        reads_vector = self._is_corrected or self._is_projected or self.optimizers
        is_alone = len(self._clients) == 1 and self._workload.traits.channels_last
        with _channels_last(
            [self._parameters, self._velocity or {}] * (is_alone and not reads_vector)
        ):
            self._take_steps()

    def _take_steps(self) -> None:
        for step in range(len(self._lengths)):
            for rows in self._stackable_rows(step):
                gradients = self._gradients(step, rows)
                if self._is_corrected:
                    gradients = self._corrected(gradients, rows)
                self._descend(gradients, rows)
                for row in range(rows.start, rows.stop) if self._is_projected else ():
                    project(self._clients[row], self.weights[row])

    def _stackable_rows(self, step: int) -> Iterator[slice]:
        lengths = self._lengths[step][self._lengths[step] > 0]
        if self._workload.traits.takes_padding:
            yield slice(0, len(lengths))
            return
        start = 0
        for _, equal in groupby(lengths):  # Padding could leak into the real samples.
            stop = start + len(list(equal))
            yield slice(start, stop)
            start = stop

    def _width(self, lengths: np.ndarray | None) -> int:
        """What batches of these lengths are padded to; for None, what any are."""
        if lengths is None:
            return max(batches.batch_size for batches in self._clients)
        return int(lengths.max())

    def _batch(self, step: int, rows: slice) -> tuple[Tensor, Tensor, Tensor]:
        train = self._workload.data.dataset.train
        width = self._width(self._lengths[step, rows])
        if self._workload.data.dataset.is_lazy:
            [batches] = self._clients
            inputs, labels = batches.take(batches.steps[step])
            return inputs[None], labels[None], self._sample_weights[step, rows, :width]
        samples = self._samples[step, rows, :width]
        inputs = train.inputs.index_select(0, samples.reshape(-1)).unflatten(0, samples.shape)
        labels = train.labels[samples]
        for at, batches in enumerate(self._clients[rows]) if self._alters else ():
            if batches.alters:
                real = at, slice(len(batches.steps[step]))
                inputs[real], labels[real] = batches.alter(inputs[real], labels[real])
        return inputs, labels, self._sample_weights[step, rows, :width]

    @torch.enable_grad()
    def _gradients(self, step: int, rows: slice) -> dict[str, Tensor]:
        inputs, labels, sample_weights = self._batch(step, rows)
        alone = len(inputs) == 1
        pick = rows.start if alone else rows
        leaves = {name: p[pick].detach().requires_grad_() for name, p in self._parameters.items()}
        tensors = leaves | {name: b[pick] for name, b in (self.buffers | self._keys).items()}
        if alone:
            outputs = self._forward(tensors, self._workload.traits.arrange(inputs[0]))
        else:
            outputs = vmap(self._forward)(tensors, inputs).flatten(0, 1)
        per_sample = self._workload.objective.loss(outputs, labels.flatten(0, 1))
        losses = (per_sample.view_as(sample_weights) * sample_weights).sum(dim=1)
        gradients = torch.autograd.grad(losses.sum(), list(leaves.values()), allow_unused=True)
        self.loss_sums[rows] += losses.detach()
        return {
            name: gradient[None] if alone else gradient
            for name, gradient in zip(leaves, gradients, strict=True)
            if gradient is not None
        }

    def _forward(self, tensors: dict[str, Tensor], inputs: Tensor) -> Tensor:
        return functional_call(self._model, tensors, (inputs,))

    def _corrected(self, gradients: dict[str, Tensor], rows: slice) -> dict[str, Tensor]:
        flat = self._workload.layout.gather(gradients, self.weights[rows])
        correct(self._workload.local, self._clients[rows], self.weights[rows], flat)
        return self._workload.layout.scatter(flat, gradients)

    def _descend(self, gradients: dict[str, Tensor], rows: slice) -> None:
        if self.optimizers:
            for at, optimizer in enumerate(self.optimizers[rows]):
                optimizer.step({name: values[at] for name, values in gradients.items()})
            return
        local = self._workload.local
        for name, direction in gradients.items():
            parameter = self._parameters[name][rows]
            if local.weight_decay:
                direction = direction.add(parameter, alpha=local.weight_decay)
            if self._velocity is not None:
                velocity = self._velocity[name][rows]
                if local.damped:
                    direction = velocity.lerp_(direction, 1 - local.momentum)
                else:
                    direction = torch.add(direction, velocity, alpha=local.momentum, out=velocity)
            parameter.addcmul_(direction, _per_row(self._rates[rows], direction), value=-1)


@contextmanager
def _channels_last(groups: Sequence[dict[str, Tensor]]) -> Iterator[None]:
    """Swap one client's filters for copies in that format, which torch would make in every step."""
    views = [(group, name, v) for group in groups for name, v in group.items() if v.ndim == 5]
    for group, name, view in views:
        group[name] = view[0].contiguous(memory_format=torch.channels_last)[None]
    yield
    for group, name, view in views:
        group[name] = view.copy_(group[name])


def _per_row(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


def _pad(plans: Sequence[list[np.ndarray]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """`[steps, clients]` batch lengths, and `[steps, clients, width]` sample numbers."""
    lengths = np.zeros((len(plans[0]), len(plans)), np.int64)
    samples = np.zeros((*lengths.shape, width), np.int64)
    for row, plan in enumerate(plans):
        for step, batch in enumerate(plan):
            lengths[step, row] = len(batch)
            samples[step, row, : len(batch)] = batch
    return lengths, samples
