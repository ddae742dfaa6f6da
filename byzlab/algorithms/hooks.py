"""A local algorithm's hooks, called around each client's steps."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from byzlab.algorithms.base import Algorithm, LocalRound
from byzlab.core.edits import is_still, patches
from byzlab.core.reach import is_machinery
from byzlab.core.tasks import Batch, Task
from byzlab.core.updates import Updates
from byzlab.engines.batches import Batches
from byzlab.engines.private_layers import PrivateLayers
from byzlab.engines.workload import Workload
from byzlab.errors import InputError

States = dict[int, dict[str, Any]]  # by client id

_PLAIN_HOOKS = {name: vars(Algorithm)[name] for name in ("begin", "correct", "reply")}


class StepHooks:
    def __init__(
        self, algorithm: Algorithm, workload: Workload, private: PrivateLayers, states: States
    ) -> None:
        self.algorithm, self._workload, self._model = algorithm, workload, workload.function()
        self.shapes = {k: tuple(s) for k, s in algorithm.reply_shapes(workload.layout.size).items()}
        self._private, self._states = private, states
        hooks = workload.data.dataset.augment, workload.objective
        may_draw = workload.traits.unbatchable or workload.data.dataset.is_lazy
        self._has_only_own_code = not may_draw and all(
            hook is None or is_machinery(hook.__module__) for hook in hooks
        )

    @contextmanager
    def correcting(self, tasks: Mapping[int, Task], into: Updates) -> Iterator[Mapping[int, Task]]:
        """The tasks with their corrections. Once they are trained, it fills in the payloads."""
        if not self._has_hooks():
            yield tasks
            return
        rounds = {row: self._open(task) for row, task in tasks.items()}
        corrected = {row: self._corrected(local) for row, local in rounds.items()}
        yield corrected
        for row, local in rounds.items():
            if (start := corrected[row].start) is not local.task.start:
                into.deltas[row] += start.weights - local.task.start.weights
            payload = self.algorithm.reply(into.deltas[row], local) or {}
            found = {name: tuple(getattr(values, "shape", "?")) for name, values in payload.items()}
            if found != self.shapes:
                name = type(self.algorithm).__name__
                raise InputError(f"{name}.reply gave {found}, but reply_shapes says {self.shapes}")
            for name, values in payload.items():
                into.payloads[name][row] = values.detach()

    def _has_hooks(self) -> bool:
        is_plain = all(is_still(getattr(self.algorithm, n), f) for n, f in _PLAIN_HOOKS.items())
        return bool(self.shapes or patches(Algorithm)) or not is_plain

    def _open(self, task: Task) -> LocalRound:
        model = self._model.with_buffers({**task.start.buffers, **self._private.of(task.client)})
        state, workload = self._states.setdefault(task.client, {}), self._workload
        return LocalRound(task, state, model, workload.keys, partial(Batches, workload, task))

    def _corrected(self, local: LocalRound) -> Task:
        start = local.task.start
        if (weights := self.algorithm.begin(start.weights, local)) is not start.weights:
            if not isinstance(weights, Tensor) or weights.shape != start.weights.shape:
                name, shape = type(self.algorithm).__name__, list(start.weights.shape)
                raise InputError(f"{name}.begin must return a tensor of shape {shape}")
            start = replace(start, weights=weights.detach().to(start.weights))
        task, kind = local.task, type(self.algorithm)
        # A shipped algorithm may call these hooks itself.
        is_ours = is_machinery(kind.__module__) and not patches(kind) and self._has_only_own_code
        draws = not is_ours or task.poison is not None or task.extra_loss is not None
        correction = partial(self._correct, local)
        return replace(task, start=start, correction=correction, correction_draws=draws)

    def _correct(
        self, local: LocalRound, gradient: Tensor, weights: Tensor, batch: Batch
    ) -> Tensor:
        local.weights, local.batch = weights, batch
        corrected = self.algorithm.correct(gradient, local)
        local.steps += 1
        return corrected
