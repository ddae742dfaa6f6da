"""One client with its history."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from byzlab.core.edits import definition_digest, patches
from byzlab.core.history import History
from byzlab.core.layout import Layout, saved_tensors
from byzlab.core.state import Stateful
from byzlab.errors import InputError

States = dict[str, Tensor]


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
