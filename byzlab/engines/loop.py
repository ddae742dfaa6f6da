"""The loop engine: one `Client` at a time, with any module, optimiser or subclass."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from byzlab.core.attributes import Attributes
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.engines.batches import Batches
from byzlab.engines.dropout import dropout_keys
from byzlab.engines.momentum import optimizer_states
from byzlab.engines.optimizers import kept_state, new_optimizer, restore_state
from byzlab.engines.step_hooks import BackwardLosses, corrected_steps
from byzlab.engines.workload import Workload
from byzlab.objectives.classification import is_cross_entropy

_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": torch.mean,
    "sum": torch.sum,
    "none": torch.clone,
}


class ClientLike(Protocol):
    """The part of `clients.Client` that this engine drives."""

    model: nn.Module
    dataLoader: Any
    optimizer: Optimizer
    inner_epochs: int

    def setModelParameter(self, states: Mapping[str, Tensor]) -> None: ...
    def train(self) -> None: ...
    def update(self) -> None: ...
    def getDelta(self) -> Mapping[str, Tensor]: ...
    def get_data_size(self) -> int: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class LoopEngine:
    """With `resident` clients, each keeps its own object and model, as a subclass may expect.

    Otherwise a client exists only while it trains, and memory doesn't grow with the population.
    """

    name = "loop"

    def __init__(
        self, workload: Workload, make_client: Callable[..., ClientLike], resident: bool
    ) -> None:
        self._workload = workload
        self._make_client = make_client
        self.resident = resident
        self._clients: dict[int, ClientLike] = {}
        self._attributes: dict[int, Attributes] = {}
        self._optimizer_states: dict[int, Any] = {}
        self._shared_model = workload.trainable_copy()
        self._initial = workload.layout.read(workload.model)
        self._step_losses: list[Tensor] = []
        self._client(0)  # A bad optimiser or client setting fails before any training.

    def data_size(self, client: int) -> int:
        """What a resident client says that it holds."""
        resident = self._client(client)
        resident.dataLoader = self._idle_batches(client)
        return resident.get_data_size()

    def train(self, tasks: Mapping[int, Task], into: Updates) -> None:
        workload = self._workload
        for row, task in tasks.items():
            client, batches = self._client(task.client), Batches(workload, task, model_draws=True)
            with workload.keys.global_generators(workload.device, "train", task.client, task.round):
                self._run(client, task, batches)
                delta = client.getDelta()
            workload.check_constants(client.model)
            into.deltas[row] = workload.layout.flatten(delta)
            for name, start in task.start.buffers.items():
                is_difference = name in delta and start.dtype != torch.bool
                into.buffers[name][row] = start + delta[name].to(start) if is_difference else start
            losses = self._step_losses
            into.losses[row] = float(torch.stack(losses).mean()) if losses else np.nan
            into.samples[row] = batches.samples_drawn

    def state_dict(self) -> dict[str, Any]:
        clients = {cid: client.state_dict() for cid, client in self._clients.items()}
        attributes = {cid: own.state_dict() for cid, own in self._attributes.items()}
        return {"clients": clients, "attributes": attributes, "optimizers": self._optimizer_states}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._optimizer_states = optimizer_states(state, self._workload.layout)
        for cid, client_state in state.get("clients", {}).items() if self.resident else ():
            self._client(cid).load_state_dict(client_state)
            self._attributes[cid].load_state_dict(state.get("attributes", {}).get(cid, {}))

    def _run(self, client: ClientLike, task: Task, batches: Batches) -> None:
        workload = self._workload
        workload.layout.write(self._shared_model, task.start)
        # The client may then clear it.
        restore_state(client.optimizer, self._optimizer_states.get(task.client, {}))
        client.setModelParameter(self._shared_model.state_dict())
        if workload.traits.stateful:  # Copies of a model's own generator would all draw alike.
            held = (value for layer in client.model.modules() for value in vars(layer).values())
            workload.keys.branch("own", task.client, task.round).reseed(held)
        keys = dropout_keys(client.model, [workload.dropout_seed(task)], workload.device)
        for name, key in keys.items():
            client.model.get_buffer(name).copy_(key[0])
        client.dataLoader, client.inner_epochs = batches, batches.epochs
        self._instruct(client.optimizer, task)
        self._step_losses, own = [], BackwardLosses()
        with (
            corrected_steps(workload, client.model, batches),
            own if self.resident else nullcontext(),
        ):
            client.train()
        self._step_losses = self._step_losses or own.losses
        client.update()
        if workload.local.keep_state:
            self._optimizer_states[task.client] = kept_state(client.optimizer)

    def _instruct(self, optimizer: Optimizer, task: Task) -> None:
        starts_damped = self._workload.local.damped and not optimizer.state
        for group in optimizer.param_groups:
            group["lr"] = task.instruction.lr
            for parameter in group["params"] if starts_damped else ():
                # torch would leave the first step undamped.
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def _client(self, cid: int) -> ClientLike:
        if cid in self._clients:
            return self._clients[cid]
        workload = self._workload
        is_shared = not (self.resident or workload.traits.stateful)
        model = self._shared_model if is_shared else workload.trainable_copy()
        with workload.keys.global_generators(workload.device, "client", cid):
            client = self._make_client(
                cid,
                model,
                self._idle_batches(cid),
                new_optimizer(workload.local, (p for p in model.parameters() if p.requires_grad)),
                self._criterion,
                workload.device,
                workload.local.epochs,
            )
        if self.resident:
            self._clients[cid], self._attributes[cid] = client, Attributes([client])
        return client

    def _idle_batches(self, cid: int) -> Batches:
        task = Task(cid, 0, self._initial, self._workload.default_instruction)
        return Batches(self._workload, task, model_draws=True)

    def _criterion(self, outputs: Tensor, labels: Tensor, **options: Any) -> Tensor:
        objective = self._workload.objective
        if is_cross_entropy(objective):  # A subclass may pass any of its options.
            loss = functional.cross_entropy(outputs, labels, **options)
        else:
            reduce = _REDUCTIONS[options.pop("reduction", "mean")]
            loss = reduce(objective.loss(outputs, labels, **options))
        if loss.requires_grad:
            self._step_losses.append(loss.detach().mean())
        return loss
