"""`Client`, one client with its history, and `Population`, all of a run's clients together."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from byzlab.algorithms import Algorithm, Personalised
from byzlab.algorithms.client_side import ClientSide
from byzlab.compression.channel import Channel
from byzlab.config.components import Node, locate, parameters_of
from byzlab.core.edits import definition_digest, patches
from byzlab.core.history import History
from byzlab.core.layout import Layout, Models, ModelState, model_of, saved_tensors
from byzlab.core.reach import Lent
from byzlab.core.state import Stateful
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

States = dict[str, Tensor]
_TUNED_AT_ONCE = 32


class Client(Stateful):
    """Trains a model on its own data, and keeps the history of its updates.

    A round is `setModelParameter`, `train`, `update`, `getDelta`. The names are those of
    MUD-HoG's client, so that code written for it carries over. Buffers such as BatchNorm's
    statistics are in `stateChange`, but are zero in the histories and stay out of every norm.

    The fast engines stand in for this class only as it was shipped. Edit, patch or subclass it,
    and runs train through your code.
    """

    keep_optimizer_state = True  # if False, `setModelParameter` clears momentum and the like

    def __init__(
        self,
        cid: int,
        model: nn.Module,
        dataLoader: Any,
        optimizer: Optimizer,
        criterion: Callable[..., Tensor] = functional.nll_loss,
        device: str | torch.device = "cpu",
        inner_epochs: int = 1,
    ) -> None:
        self.cid = cid
        self.model = model
        self.dataLoader = dataLoader
        self.optimizer = optimizer
        self.criterion = criterion
        self.device = device
        self.inner_epochs = inner_epochs
        self.log_interval = len(dataLoader) - 1
        self.isTrained = False
        self.K_avg = 3  # the moving average's window
        self._layout = Layout(model.to(device))
        self.originalState = _copied(model.state_dict())
        self.init_stateChange()

    def init_stateChange(self) -> None:
        """Forget the last delta and both histories."""
        self._history = History(self.K_avg)
        self.stateChange, self.avg_delta, self.sum_hog = (self._zeros() for _ in range(3))
        self.hog_avg: deque[States] = deque(maxlen=self.K_avg)

    def setModelParameter(self, states: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(states)
        self.originalState = _copied(self.model.state_dict())
        self.model.zero_grad()
        if not self.keep_optimizer_state:
            self.optimizer.state.clear()

    def data_transform(self, data: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return data, target

    def get_data_size(self) -> int:
        """The number of training samples."""
        if hasattr(self.dataLoader, "dataset"):
            return len(self.dataLoader.dataset)
        return sum(len(target) for _, target in self.dataLoader)

    def train(self) -> None:
        self.model.train()
        for _ in range(self.inner_epochs):
            for batch in self.dataLoader:
                data, target = (part.to(self.device) for part in self.data_transform(*batch))
                self.optimizer.zero_grad()
                self.criterion(self.model(data), target).backward()
                self.optimizer.step()
        self.isTrained = True

    @torch.no_grad()
    def test(self, testDataLoader: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        """The mean `loss` and, where the targets are classes, the `accuracy`, in [0, 1]."""
        self.model.eval()
        loss, hits, count = 0.0, [], 0
        for data, target in testDataLoader:
            output, target = self.model(data.to(self.device)), target.to(self.device)
            loss += float(self.criterion(output, target)) * len(target)
            if not target.is_floating_point():
                hits.append(int((output.argmax(dim=1) == target).sum()))
            count += len(target)
        if count == 0:
            raise InputError(f"client {self.cid} was given no samples to test on")
        return {"loss": loss / count} | ({"accuracy": sum(hits) / count} if hits else {})

    def update(self) -> None:
        """Take the delta of the last `train`. One that is not finite stays out of the histories."""
        if not self.isTrained:
            raise RuntimeError(f"client {self.cid} has no new delta: call train() before update()")
        trained = saved_tensors(self.model)
        self.stateChange = {
            name: trained[name] ^ start if start.dtype == torch.bool else trained[name] - start
            for name, start in self.originalState.items()
            if torch.is_tensor(start)
        }
        self._history.window = self.K_avg
        self._history.record([0], self._layout.flatten(self.stateChange)[None])
        if self._history.count(0):
            self.avg_delta = self._by_name(self._history.short([0])[0])
            self.sum_hog = self._by_name(self._history.long([0])[0])
            self.hog_avg = deque(map(self._by_name, self._history.recent(0)), maxlen=self.K_avg)
        self.isTrained = False

    def getDelta(self) -> States:
        return self.stateChange

    def get_avg_grad(self) -> Tensor:
        """The short history: the mean of the last `K_avg` deltas, as a vector."""
        return self._layout.flatten(self.avg_delta)

    def get_sum_hog(self) -> Tensor:
        """The long history: the sum of all deltas, as a vector."""
        return self._layout.flatten(self.sum_hog)

    def get_L2_sum_hog(self) -> Tensor:
        return self.get_sum_hog().norm()

    def get_L2_avg_grad(self) -> Tensor:
        return self.get_avg_grad().norm()

    def get_L2_last_grad(self) -> Tensor:
        return self._layout.flatten(self.stateChange).norm()

    def state_dict(self) -> dict[str, Any]:
        """What a run checkpoints. A subclass keeps anything more in `self.state`."""
        return {
            "state": super().state_dict(),
            "model": dict(self.model.state_dict()),
            "history": self._history.state_dict(),
            "attributes": {name: getattr(self, name) for name in _HISTORY_ATTRIBUTES},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state["state"])
        self.model.load_state_dict(state["model"])
        self._history.load_state_dict(state["history"])
        vars(self).update(state["attributes"])

    def _zeros(self) -> States:
        return {name: torch.zeros_like(value) for name, value in saved_tensors(self.model).items()}

    def _by_name(self, vector: Tensor) -> States:
        views = self._layout.unflatten(vector)
        return {
            name: views[name] if name in views else torch.zeros_like(value)
            for name, value in self.stateChange.items()
        }


_HISTORY_ATTRIBUTES = ("stateChange", "avg_delta", "sum_hog", "hog_avg")


def _copied(states: Mapping[str, Tensor]) -> States:
    return {name: v.clone() if torch.is_tensor(v) else deepcopy(v) for name, v in states.items()}


# After a change to `Client` that the fast engines make too, put its new digest here.
_IS_AS_SHIPPED = definition_digest(__file__, "Client") == "7f0f3a3de0b77d67"


def customisation(client_class: object) -> str | None:
    """How it differs from the client that the fast engines stand for, if it does."""
    if client_class is not Client:
        return "the client is a subclass of Client"
    if patched := patches(Client):
        return f"{min(patched)} has been patched"
    return None if _IS_AS_SHIPPED else "Client has been edited"


class Population(Lent):
    """Trains, tests and reports for every client, honestly or as the adversary directs."""

    def __init__(
        self, workload: Workload, client: Node, engine: str, adversary: "Adversary | None" = None
    ) -> None:
        client_class = locate(client, "client")
        if not (isinstance(client_class, type) and issubclass(client_class, Client)):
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
        if not self.is_resident and patches(Client):  # since this population was built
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
        make_client = client_factory(self._client_class, parameters_of(self._client), Client)
        customised = customisation(self._client_class)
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
