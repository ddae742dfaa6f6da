"""One client's batches for one round. Every engine draws them here, so all see the same ones."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
from torch import Tensor
from torch.utils.data import Subset, TensorDataset

from byzlab.core.tasks import Batch, Task
from byzlab.engines.workload import Workload

_GLOBAL_GENERATORS = threading.RLock()


class Batches:
    """Stands in for a `DataLoader`: each pass over it is the task's next epoch.

    `model_draws` says that the model may be using the global generators between the hooks' calls.
    """

    def __init__(self, workload: Workload, task: Task, model_draws: bool = False) -> None:
        self._workload, self._model_draws = workload, model_draws
        self._calls: Counter[str] = Counter()
        self.task = task
        self._shard = workload.data.shards[task.client] if task.samples is None else task.samples
        self.samples_drawn = 0
        self.latest: Batch  # as it was trained on; set for a task that `alters` them

        instruction, size, traits = task.instruction, len(self._shard), workload.traits
        # A stray last sample would give BatchNorm poor statistics, if any.
        takes_one = instruction.batch_size == 1 or not traits.mixes_samples
        smallest = 1 if traits.takes_one_sample and takes_one else 2
        work = instruction.work(size, workload.local.drop_last, smallest)
        self._has_step_count = bool(instruction.steps or instruction.minibatch)
        self.batch_size, self.epochs = min(work.batch_size, size), work.epochs
        self._count = max(1, round(work.batches * task.batch_share)) * (self.batch_size >= smallest)

    @cached_property
    def dataset(self) -> Subset[tuple[Tensor, ...]]:
        train = self._workload.data.dataset.train
        return Subset(TensorDataset(train.inputs, train.labels), self._shard.tolist())

    def __len__(self) -> int:
        return self._count

    @property
    def samples_planned(self) -> int:
        """What `samples_drawn` will be after the task."""
        each = len(self) * self.batch_size
        return self.epochs * (each if self._has_step_count else min(each, len(self._shard)))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for samples in self._next_epoch():
            yield self.take(samples)

    def take(self, samples: np.ndarray) -> Batch:
        """These samples as they are to be trained on."""
        dataset = self._workload.data.dataset
        with self.hook("read") if dataset.is_lazy else nullcontext():  # Transforms may draw.
            batch = dataset.train.take(samples)
        return self.alter(batch.inputs, batch.labels)

    @cached_property
    def steps(self) -> list[np.ndarray]:
        """The sample numbers of every step of the task, for an engine that doesn't iterate."""
        return [batch for _ in range(self.epochs) for batch in self._next_epoch()]

    def _next_epoch(self) -> list[np.ndarray]:
        """The sample numbers of each batch. A count of steps uses whole batches only."""
        count, size = self._count, self.batch_size
        if count == 1 and self._has_step_count:
            self.samples_drawn += size
            return [self._draw(size)]
        batches: list[np.ndarray] = []
        while len(batches) < count:
            usable = len(self._shard) // size * size if self._has_step_count else len(self._shard)
            needed = min(usable, (count - len(batches)) * size)
            drawn = self._draw(needed)
            batches += [drawn[start : start + size] for start in range(0, needed, size)]
            self.samples_drawn += needed
        return batches

    def _draw(self, count: int) -> np.ndarray:
        if self.task.samples is not None:
            return self.task.samples[:count]
        return self._order.choice(self._shard, count, replace=False)

    @property
    def alters(self) -> bool:
        """Whether each batch must come from `take`, or pass through `alter`."""
        task, dataset = self.task, self._workload.data.dataset
        hooks = dataset.augment, task.poison, task.extra_loss, task.correction
        return hooks != (None,) * len(hooks) or dataset.is_lazy

    def alter(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Augment, then poison."""
        if (augment := self._workload.data.dataset.augment) is not None:
            with self.hook("augment"):
                inputs = augment(inputs, self._augment_rng)
        if self.task.poison is not None:
            with self.hook("poison"):
                inputs, labels = self.task.poison(inputs, labels, self._poison_rng)
        self.latest = inputs, labels
        return self.latest

    @contextmanager
    def hook(self, purpose: str) -> Iterator[None]:
        """Around a call of code that may be a user's, and may draw from the global generators.

        Clients train on several threads, so each call has those to itself, freshly keyed.
        """
        self._calls[purpose] += 1
        keys, device = self._workload.keys, self._workload.device
        ids = "hook", purpose, self.task.client, self.task.round, self._calls[purpose]
        if self._model_draws:
            with keys.global_generators(device, *ids):
                yield
        else:
            with _GLOBAL_GENERATORS:
                keys.seed_global_generators(device, *ids)
                yield

    @cached_property
    def _order(self) -> np.random.Generator:
        return self._workload.keys.rng("batches", self.task.client, self.task.round)

    @cached_property
    def _augment_rng(self) -> np.random.Generator:
        return self._workload.keys.rng("augment", self.task.client, self.task.round)

    @cached_property
    def _poison_rng(self) -> np.random.Generator:
        return self._workload.keys.rng("poison", self.task.client, self.task.round)


def longest_first(workload: Workload, tasks: Mapping[int, Task]) -> list[tuple[int, Batches]]:
    """Each task's row and batches, with every step drawn."""
    rows = [(row, Batches(workload, task)) for row, task in tasks.items()]
    return sorted(rows, key=lambda entry: (-len(entry[1].steps), entry[0]))
