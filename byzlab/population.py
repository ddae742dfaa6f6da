"""All of a run's clients together."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from byzlab.algorithms import Algorithm, Personalised
from byzlab.algorithms.client_side import ClientSide
from byzlab.compression.channel import Channel
from byzlab.config.aliases import CLIENT, CUSTOMISATION
from byzlab.config.components import Node, locate, parameters_of, resolve
from byzlab.core.edits import patches
from byzlab.core.layout import Models, ModelState, model_of
from byzlab.core.reach import Lent
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates
from byzlab.data.federated import HeldOut
from byzlab.engines.choice import choose_engine
from byzlab.engines.construction import client_factory
from byzlab.engines.loop import LoopEngine
from byzlab.engines.workload import Engine, Workload
from byzlab.errors import InputError
from byzlab.evaluation.validators import class_losses
from byzlab.protocol.handlers import Rehearsals
from byzlab.protocol.messages import Train
from byzlab.protocol.reports import blend_in, expected_samples

if TYPE_CHECKING:
    from attacks.support.adversary import Adversary
    from clients import Client

_TUNED_AT_ONCE = 32


class Population(Lent):
    """Trains, tests and reports for every client, honestly or as the adversary directs."""

    def __init__(
        self, workload: Workload, client: Node, engine: str, adversary: "Adversary | None" = None
    ) -> None:
        client_class = locate(client, "client")
        self._shipped: type[Client] = resolve(CLIENT)
        if not (isinstance(client_class, type) and issubclass(client_class, self._shipped)):
            raise InputError(f"client: {client['_target_']} must subclass clients.Client")
        self.ids = list(range(workload.data.num_clients))
        self.workload, self._client, self._client_class = workload, client, client_class
        self._wanted_engine, self._adversary = engine, adversary
        self._whole = workload.whole()
        self._function = self._whole.function()
        self.engine = self._new_engine(self._whole)
        self.use_algorithm(Algorithm())
        if adversary is not None:
            adversary.borrow_training(self._train_aside)

    @property
    def is_resident(self) -> bool:
        """Whether each client keeps its own object and model."""
        return isinstance(self.engine, LoopEngine) and self.engine.resident

    @property
    def algorithm(self) -> Algorithm:
        return self._algorithm.algorithm

    @property
    def channel(self) -> Channel | None:
        return self._algorithm.channel

    @property
    def has_attackers(self) -> bool:
        return self._adversary is not None and bool(self._adversary.groups)

    @property
    def is_personalised(self) -> bool:
        return isinstance(self.algorithm, Personalised)

    def use_algorithm(self, algorithm: Algorithm, channel: Channel | None = None) -> None:
        self._algorithm = ClientSide(algorithm, channel, self.workload, self._new_engine)

    def personal_model(self, client: int, model: ModelState) -> ModelState:
        """The whole model that this client uses, given the global one."""
        return self._algorithm.personal_model(client, model)

    def observe(self, round_number: int, model: ModelState) -> None:
        """Learn the round's global model, which a late client did not start from."""
        if self._adversary is not None:
            self._adversary.observe(round_number, model, self._algorithm.private.of)

    def train(
        self, round_number: int, start: Models, instructions: Mapping[int, Instruction]
    ) -> Updates:
        """Attackers poison their training here, and replace what they send in `attack`."""
        if not self.is_resident and patches(self._shipped):  # since this population was built
            kept, self.engine = self.engine.state_dict(), self._new_engine(self._whole)
            self.engine.load_state_dict(kept)
        ids = sorted(instructions)
        tasks = [Task(c, round_number, model_of(start, c), instructions[c]) for c in ids]
        sizes = self.report_sizes(round_number, ids)
        updates = Updates.blank(ids, tasks[0].start, sizes, self._algorithm.shapes)
        trained, suspects = dict(enumerate(tasks)), set[int]()
        if self._adversary is not None:
            trained = self._adversary.alter_tasks(round_number, tasks)
            suspects = self._adversary.active_in(round_number)
        self._algorithm.train(self.engine, tasks, trained, updates, suspects)
        blend_in(updates, list(trained), self.workload.keys, round_number)
        return updates

    def attack(
        self, request: Train, updates: Updates, understudy: Rehearsals | None = None
    ) -> Updates:
        """What the clients send, of the updates that they have trained for this request."""
        if self._adversary is None or not self.has_attackers:
            return self._algorithm.sent(updates)
        round_number, ids = request.round, updates.ids.tolist()
        tasks = [Task(c, round_number, request.latest, request.instructions[c]) for c in ids]
        attackers = np.flatnonzero(np.isin(ids, list(self._adversary.attackers_in(round_number))))
        expected = cache(lambda row, size: expected_samples(self.workload, tasks[row], size))

        def as_reported(true: Updates) -> Updates:
            samples = true.samples.copy()
            samples[attackers] = [expected(row, true.sizes[row]) for row in attackers]
            losses = self._reported_losses(round_number, ids, true.losses)
            unreported = true.samples + true.unreported - samples
            reported = replace(true, losses=losses, samples=samples, unreported=unreported)
            return self._algorithm.confined(reported)

        is_rehearsing = len(attackers) and self._adversary.rehearses
        with (
            understudy().checking_isolation(updates)
            if understudy and is_rehearsing
            else nullcontext()
        ):
            self._adversary.craft(round_number, updates, as_reported, understudy)
        return self._algorithm.sent(as_reported(updates))

    def report_sizes(self, round_number: int, ids: Sequence[int]) -> np.ndarray:
        sizes: list[float] = [len(self.workload.data.shards[client]) for client in ids]
        if isinstance(self.engine, LoopEngine) and self.engine.resident:
            sizes = [self.engine.data_size(client) for client in ids]
        if self._adversary is not None and self.has_attackers:
            sizes = list(map(partial(self._adversary.reported_size, round_number), ids, sizes))
        return np.array(sizes, float)

    def report_losses(
        self, round_number: int, ids: Sequence[int], state: ModelState, batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        shards = [self.workload.data.shards[client] for client in ids]
        if batch_size is not None:
            rngs = (self.workload.keys.rng("probe", client, round_number) for client in ids)
            shards = [rng.permutation(s)[:batch_size] for rng, s in zip(rngs, shards, strict=True)]
        score = partial(
            self._function.by_shard, split=self.workload.data.dataset.train, scored=False
        )
        if self.workload.with_private is None:
            losses = score(state, shards=shards)["loss"]
        else:
            models = (self._algorithm.private.joined(client, state) for client in ids)
            losses = np.array(
                [score(m, shards=[s])["loss"][0] for m, s in zip(models, shards, strict=True)]
            )
        is_fake = np.isin(ids, self.workload.data.fakes)
        if is_fake.any() and not is_fake.all():
            losses[is_fake] = np.median(losses[~is_fake])
        return self._reported_losses(round_number, ids, losses), np.array(list(map(len, shards)))

    def report_class_losses(
        self,
        round_number: int,
        ids: Sequence[int],
        state: ModelState,
        per_class: int,
        author: int | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """On a client's validation samples or, if it has none, on those that it trains on."""
        data, function = self.workload.data, self._function.with_buffers(state.buffers)
        held_out = [data.validation_shards.get(client, ()) for client in ids]
        shards = [h if len(h) else data.shards[c] for c, h in zip(ids, held_out, strict=True)]
        losses, samples = class_losses(function, state.weights, data.dataset, shards, per_class)
        if self._adversary is not None:
            report = partial(self._adversary.reported_validation, round_number, author)
            losses = np.array(list(map(report, ids, losses)))
        return losses, samples

    def test(
        self, ids: Sequence[int], models: Models | None, which: HeldOut
    ) -> dict[str, np.ndarray]:
        """Each client's scores on its held-out samples; NaN for one that has none.

        It uses its personal model if it has one or, given no models, that which it trained alone.
        """
        held_out = partial(self.workload.data.held_out, which)
        is_changed = self.workload.finetune.is_on or self.is_personalised
        if isinstance(models, ModelState) and not is_changed:
            return self._function.by_shard(models, *held_out(ids))
        scores = [
            self._function.by_shard(model, *held_out([client]))
            for at in range(0, len(ids), _TUNED_AT_ONCE)
            for client, model in self._tested(ids[at : at + _TUNED_AT_ONCE], models).items()
        ]
        return {name: np.concatenate([score[name] for score in scores]) for name in scores[0]}

    def attack_success(self, ids: Sequence[int], model: ModelState) -> np.ndarray:
        assert self._adversary is not None
        return self._adversary.success(ids, model)

    def state_dict(self) -> dict[str, Any]:
        return self.engine.state_dict() | self._algorithm.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.engine.load_state_dict(state)
        self._algorithm.load_state_dict(state)

    def _new_engine(self, workload: Workload) -> Engine:
        make_client = client_factory(self._client_class, parameters_of(self._client), self._shipped)
        customised = resolve(CUSTOMISATION)(self._client_class)
        return choose_engine(self._wanted_engine, workload, make_client, customised)

    def _train_aside(self, tasks: Mapping[int, Task], into: Updates) -> None:
        self._algorithm.private.train(self._new_engine(self._whole), tasks, into, keeps=False)

    def _tested(self, ids: Sequence[int], sent: Models | None) -> dict[int, ModelState]:
        """Fine-tuning is done by new, honest clients, so nothing that a run keeps is touched."""
        if sent is None:
            return {client: self._algorithm.model_alone(client) for client in ids}
        workload, finetune = self._whole, self.workload.finetune
        models = {client: self.personal_model(client, model_of(sent, client)) for client in ids}
        if not finetune.is_on:
            return models
        instruction = replace(
            workload.default_instruction,
            lr=workload.local.lr if finetune.lr is None else finetune.lr,
            epochs=finetune.epochs or 1,
            steps=finetune.steps or None,
        )
        scratch = replace(workload, keys=workload.keys.branch("finetune"))
        clients = type(self)(scratch, self._client, self.engine.name)
        tuned = clients.train(1, models, dict.fromkeys(ids, instruction)).trained_models(models)
        return {client: tuned[client] for client in ids}

    def _reported_losses(
        self, round_number: int, ids: Sequence[int], losses: np.ndarray
    ) -> np.ndarray:
        if self._adversary is None:
            return losses
        report = partial(self._adversary.reported_loss, round_number)
        return np.array(list(map(report, ids, losses.tolist())), float)
