"""A model's outputs on many samples."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional

from byzlab.core.layout import ModelState
from byzlab.core.threads import PerThread, parallel_map
from byzlab.data.dataset import Split
from byzlab.engines.compiled.machine import Machine
from byzlab.engines.replicas import replicas
from byzlab.engines.workload import Workload

_CPU_CHUNK_BYTES = 16 << 20
_GPU_CHUNK_BYTES = 1 << 30


class Scorer:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._replicas = replicas(workload.model, training=False)
        program = workload.program
        self._machines = None if program is None else PerThread(lambda: Machine(program))
        budget = _CPU_CHUNK_BYTES if workload.device.type == "cpu" else _GPU_CHUNK_BYTES
        self._chunk = max(16, budget // max(1, workload.traits.activation_bytes))

    def logits(self, state: ModelState, inputs: Tensor) -> Tensor:
        tensors = self._workload.layout.named(state)

        @torch.no_grad()
        def forward(chunk: Tensor) -> Tensor:
            if self._machines is not None:
                return self._machines.mine().logits(state.weights, chunk)
            arranged = self._workload.traits.arrange(chunk)
            return functional_call(self._replicas.mine(), tensors, (arranged,))

        return torch.cat(parallel_map(forward, inputs.split(self._chunk), inputs.device))

    def by_shard(
        self, state: ModelState, split: Split, shards: Sequence[np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Each shard's mean cross-entropy and accuracy; NaN for an empty one."""
        sizes = np.array([len(shard) for shard in shards], int)
        if not sizes.any():
            return dict.fromkeys(("accuracy", "loss"), np.full(len(shards), np.nan))
        samples = split.take(np.concatenate(shards))
        logits = self.logits(state, samples.inputs)
        losses = functional.cross_entropy(logits, samples.labels, reduction="none")
        owners = np.repeat(np.arange(len(shards)), sizes)

        def means(values: Tensor) -> np.ndarray:
            sums = np.bincount(owners, values.double().cpu().numpy(), len(shards))
            return sums / np.where(sizes > 0, sizes, np.nan)

        return {"accuracy": means(logits.argmax(dim=1) == samples.labels), "loss": means(losses)}
