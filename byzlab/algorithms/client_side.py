"""A local algorithm at work on one host's clients, with all that they keep for it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.algorithms.base import Algorithm, GradientEstimator, Personalised
from byzlab.algorithms.cohort import Cohort
from byzlab.algorithms.hooks import States, StepHooks
from byzlab.algorithms.uplink import Uplink
from byzlab.compression.channel import Channel
from byzlab.core.edits import is_still
from byzlab.core.layout import ModelState
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.engines.private_layers import PrivateLayers
from byzlab.engines.workload import Engine, Workload
from byzlab.errors import InputError


class ClientSide:
    """A round is `train`, then any attack, with `confined` for its rehearsals, and then `sent`."""

    def __init__(
        self,
        algorithm: Algorithm,
        channel: Channel | None,
        workload: Workload,
        new_engine: Callable[[Workload], Engine],
    ) -> None:
        self.algorithm, self.channel, self._workload = algorithm, channel, workload
        self.states: States = {}
        self.private = PrivateLayers(workload)
        self._hooks = StepHooks(algorithm, workload, self.private, self.states)
        self.shapes = self._hooks.shapes
        self._alone: dict[int, tuple[Tensor, Mapping[str, Tensor]]] = {}
        self._whole, self._new_engine = workload.whole(), new_engine
        self._engines: dict[str, Engine] = {}  # beside the run's own
        self._uplink: Uplink | None = None

    def train(
        self,
        engine: Engine,
        asked: Sequence[Task],
        tasks: Mapping[int, Task],
        into: Updates,
        suspects: Collection[int],
    ) -> None:
        """Fill in the rows of `tasks`, which are those `asked` as attacks have altered them."""
        algorithm, following, keys = self.algorithm, dict(tasks), self._workload.keys
        if self.channel is not None or algorithm.sends_changes:
            states = [self.states.setdefault(task.client, {}) for task in asked]
            self._uplink = Uplink(algorithm, self.channel, asked, states, suspects, keys)
        if isinstance(algorithm, GradientEstimator):  # An attacker may train in its own way.
            own = {r: t for r, t in tasks.items() if t.instruction != asked[r].instruction}
            following = {row: task for row, task in tasks.items() if row not in own}
            engine.train(own, into)
        if is_still(algorithm.train_cohort, _PLAIN_TRAINING):
            self._train_locally(engine, following, into)
        elif following:
            self._train_cohort(engine, following, into)
        if isinstance(algorithm, Personalised) and algorithm.floor and following:
            self._train_alone(list(following.values()))
        if self._uplink is not None:
            self._uplink.encode(into.deltas, np.array(list(following), np.int64))

    def confined(self, updates: Updates) -> Updates:
        """With the attackers' rows as the format of a message can carry them."""
        if self._uplink is None:
            return updates
        return replace(updates, deltas=self._uplink.confined(updates.deltas))

    def sent(self, updates: Updates) -> Updates:
        if self._uplink is not None:
            self._uplink.close(updates.deltas)
            self._uplink = None
        return updates

    def personal_model(self, client: int, model: ModelState) -> ModelState:
        """The whole model that this client uses, given the global one."""
        if isinstance(self.algorithm, Personalised):
            model = self.algorithm.personal_model(model, self.states.get(client, {}))
        return self.private.joined(client, model)

    def model_alone(self, client: int) -> ModelState:
        """The one that it would have after the same rounds without any communication."""
        kept = self._alone.get(client)
        return self._whole.layout.read(self._whole.model) if kept is None else ModelState(*kept)

    def state_dict(self) -> dict[str, Any]:
        return {
            "algorithm": self.states,
            "private": self.private.kept,
            "alone": self._alone,
            "engines": {purpose: engine.state_dict() for purpose, engine in self._engines.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        states = dict(state["algorithm"])
        self.states.clear()
        self.states.update(states)
        self.private.kept, self._alone = (dict(state.get(k, {})) for k in ("private", "alone"))
        self._engines = {}
        for purpose, kept in state.get("engines", {}).items():
            self._engine(purpose).load_state_dict(kept)

    def _engine(self, purpose: str) -> Engine:
        """Training aside takes new optimisers, and neither kind has a global model to stay near."""
        if purpose not in self._engines:
            local = self._whole.local
            local = replace(local, keep_state=local.keep_state and purpose == "alone", proximal=0)
            self._engines[purpose] = self._new_engine(replace(self._whole, local=local))
        return self._engines[purpose]

    def _train_locally(self, engine: Engine, tasks: Mapping[int, Task], into: Updates) -> None:
        with self._hooks.correcting(tasks, into) as corrected:
            self.private.train(engine, corrected, into)

    def _train_cohort(self, engine: Engine, tasks: Mapping[int, Task], into: Updates) -> None:
        rows, listed, name = list(tasks), list(tasks.values()), type(self.algorithm).__name__
        own = into.take(np.array(rows))
        cohort = Cohort(
            listed,
            [self.states.setdefault(task.client, {}) for task in listed],
            own,
            self._workload,
            partial(self._train_locally, engine),
            lambda tasks, into: self.private.train(self._engine("aside"), tasks, into),
        )
        messages = self.algorithm.train_cohort(cohort)
        if not isinstance(messages, Tensor) or messages.shape != own.deltas.shape:
            raise InputError(f"{name}.train_cohort must return a {list(own.deltas.shape)} tensor")
        # Attackers report what their instruction asks, so honest clients must do the same.
        planned = cohort.samples_planned
        into.unreported[rows], into.losses[rows] = own.samples - planned, own.losses
        into.samples[rows] = planned
        if own is into:
            into.deltas.copy_(messages)
            return
        index = torch.tensor(rows, device=messages.device)
        into.deltas[index] = messages.to(into.deltas)
        for stacks, parts in ((into.buffers, own.buffers), (into.payloads, own.payloads)):
            for key, values in stacks.items():
                values[index] = parts[key]

    def _train_alone(self, tasks: Sequence[Task]) -> None:
        """It is a measurement, so it costs the clients nothing, and no attack's hook acts on it."""
        starts = {task.client: self.model_alone(task.client) for task in tasks}
        alone = [Task(t.client, t.round, starts[t.client], t.instruction) for t in tasks]
        trained = Updates.blank(list(starts), alone[0].start)
        self._engine("alone").train(dict(enumerate(alone)), trained)
        for client, model in trained.trained_models(starts).items():
            self._alone[client] = model.weights, dict(model.buffers)


_PLAIN_TRAINING = Algorithm.train_cohort
