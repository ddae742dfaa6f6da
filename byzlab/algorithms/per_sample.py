"""The sum of a batch's gradients, with each sample's clipped on its own."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from byzlab.core.tasks import Batch
from byzlab.core.threads import PerThread
from byzlab.engines.compiled.machine import Machine
from byzlab.engines.dropout import dropout_keys, layer_key
from byzlab.engines.workload import Workload
from byzlab.objectives.classification import is_cross_entropy

_CPU_BYTES = 16 << 20
_GPU_BYTES = 1 << 30

Tensors = dict[str, Tensor]


class ClippedGradients:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._models = workload, PerThread(workload.trainable_copy)
        self._machines, program = None, workload.program
        if program is not None and is_cross_entropy(workload.objective) and not workload.is_mixed:
            self._machines, self._dropouts = PerThread(lambda: Machine(program)), program.dropouts

    def sum(self, weights: Tensor, batch: Batch, bound: float, rng: np.random.Generator) -> Tensor:
        """`[d]`. A sample whose gradient is not finite adds nothing."""
        total = torch.zeros_like(weights)
        seeds = rng.integers(2**62, size=len(batch[1])).tolist()
        if self._machines is not None:
            keys = [[layer_key(seed, at, 0) for at in range(self._dropouts)] for seed in seeds]
            self._machines.mine().add_clipped(
                weights, batch, np.array(keys, np.int64), bound, total
            )
            return total
        parts = self._workload.layout.unflatten(total)
        for gradients in self._gradients(weights, batch, seeds):
            rows = {name: g.reshape(len(g), -1) for name, g in gradients.items()}
            norms = torch.stack([g.norm(dim=1) for g in rows.values()]).norm(dim=0)
            scales = (bound / norms).clamp_(max=1).nan_to_num_(0)
            is_finite = weights.is_cpu and bool(norms.isfinite().all())  # A GPU would have to wait.
            for name, g in rows.items():
                parts[name].view(-1).addmv_((g if is_finite else g.nan_to_num()).T, scales)
        return total

    def _gradients(self, weights: Tensor, batch: Batch, seeds: list[int]) -> Iterator[Tensors]:
        """`[samples, ...]` for each parameter, a few samples at a time."""
        workload, (inputs, labels) = self._workload, batch
        parameters, traits = workload.layout.unflatten(weights), workload.traits
        keys = dropout_keys(self._models.mine(), seeds, weights.device)
        budget = _CPU_BYTES if weights.is_cpu else _GPU_BYTES
        height = max(1, budget // (weights.nbytes + traits.activation_bytes))
        for start in range(0, len(labels), 1 if traits.unbatchable else height):
            at = start if traits.unbatchable else slice(start, start + height)
            own = {name: key[at] for name, key in keys.items()}, inputs[at], labels[at]
            if traits.unbatchable:
                yield self._of_one(parameters, *own)
            else:
                yield vmap(grad(self._loss), (None, 0, 0, 0))(parameters, *own)

    @torch.enable_grad()
    def _of_one(self, parameters: Tensors, keys: Tensors, inputs: Tensor, label: Tensor) -> Tensors:
        leaves = {name: p.detach().requires_grad_() for name, p in parameters.items()}
        loss = self._loss(leaves, keys, inputs, label)
        gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        return {name: g.to_dense()[None] for name, g in zip(leaves, gradients, strict=True)}

    def _loss(self, parameters: Tensors, keys: Tensors, inputs: Tensor, label: Tensor) -> Tensor:
        outputs = functional_call(self._models.mine(), parameters | keys, (inputs[None].clone(),))
        return self._workload.objective.loss(outputs, label[None])[0]
