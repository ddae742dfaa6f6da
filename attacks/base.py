"""An attack's hooks, and what each of them is shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from byzlab.core.layout import Layout, ModelState, Payload
from byzlab.core.matrices import fill_rows, reduce_columns, take_rows
from byzlab.core.moments import column_moments
from byzlab.core.randomness import Keys, normal_like
from byzlab.core.reach import Lent
from byzlab.core.run_length import RunLength
from byzlab.core.state import Stateful
from byzlab.core.tasks import Instruction, Task
from byzlab.core.updates import Updates
from byzlab.data.dataset import Dataset, Split
from byzlab.data.federated import FederatedData
from byzlab.data.samples import is_channels_last
from byzlab.engines.function import ModelFunction
from byzlab.errors import InputError
from byzlab.protocol.understudy import Understudy
from byzlab.topology.receivers import Receiver

Reporting = Callable[[Updates], Updates]
Repairing = Callable[[ModelState, Split, Keys], ModelState]


def unchanged(updates: Updates) -> Updates:
    return updates


class Sees(IntEnum):
    """An attack's knowledge. Each level includes those before it, and `View` enforces it."""

    OWN_DATA = 0  # and the global model; `craft` is called for each client alone
    COLLUDERS = 1  # the updates of its whole group
    ALL_UPDATES = 2
    DEFENCE = 3


@dataclass(frozen=True)
class Scene(Lent):
    """What stays fixed throughout a run."""

    dataset: Dataset
    layout: Layout
    num_clients: int
    members: list[int]  # the clients that run this attack
    model: ModelFunction = None  # type: ignore[assignment]  # with the global model's buffers
    _federation: FederatedData = None  # type: ignore[assignment]
    keys: Keys = None  # type: ignore[assignment]
    _train: Callable[[Sequence[Task]], Tensor] = None  # type: ignore[assignment]
    _length: RunLength = field(default_factory=lambda: RunLength(0))
    _repair: Repairing | None = None
    instruction: Instruction = None  # type: ignore[assignment]  # the run's default

    @property
    def rounds(self) -> int:
        """Of the whole run."""
        return self._length.read_by("the attack")

    def data(self, *clients: int) -> Split:
        """The training samples of these members."""
        self._require_members(clients)
        return self.dataset.train.take(
            np.concatenate([self._federation.shards[c] for c in clients])
        )

    def train(self, tasks: Sequence[Task]) -> Tensor:
        """`[len(tasks), d]`: members' updates, from new optimisers. The run is not affected."""
        self._require_members([task.client for task in tasks])
        return self._train(tasks)

    def repaired(self, weights: Tensor, rng: np.random.Generator) -> ModelState:
        """What the server's repair would make of these weights. The run is not affected.

        It has the repair's code and settings, but draws from `rng`, and takes a root set from the
        members' samples. With `repair=none` the weights come back as they are.
        """
        if self._repair is None:
            raise InputError("an attack that uses scene.repaired must set sees = Sees.DEFENCE")
        model = ModelState(weights.detach(), self.model.buffers)
        return self._repair(model, self.data(*self.members), Keys(int(rng.integers(2**63))))

    def require_classes(self) -> None:
        if not self.dataset.has_classes:
            raise ValueError("it changes samples' classes, and this objective has none")

    def check_class(self, parameter: str, label: int) -> None:
        """Raise a `ValueError` unless the dataset has this class."""
        self.require_classes()
        if not 0 <= label < self.dataset.num_classes:
            last = self.dataset.num_classes - 1
            raise ValueError(f"{parameter} has the label {label}, but the classes are 0 to {last}")

    def image_shape(self) -> tuple[int, ...]:
        """Channels, height and width. Raises a `ValueError` unless the inputs are images."""
        shape = self.dataset.input_shape
        if len(shape) != 3 or not self.dataset.train.inputs.is_floating_point():
            raise ValueError(f"it needs [channels, height, width] images, not {list(shape)} inputs")
        if is_channels_last(shape):
            raise ValueError(f"the images are {list(shape)}: put their channels first")
        return shape

    def _require_members(self, clients: Sequence[int]) -> None:
        if not clients or not set(clients) <= set(self.members):
            raise InputError(f"an attack has the data of its members only, not of {list(clients)}")


@dataclass(frozen=True)
class Forgery:
    """What the attackers send, with a row or value each. Omitted fields keep their true values."""

    rows: Tensor
    sizes: np.ndarray | None = None
    losses: np.ndarray | None = None
    buffers: Mapping[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class View(Lent):
    """One round, as an attack sees it when it crafts its updates."""

    round: int
    keys: Keys
    _attack: "Attack"
    _updates: Updates
    _rows: np.ndarray
    _honest_rows: np.ndarray
    _model: ModelState | None = None
    log: dict[str, Any] = field(default_factory=dict)  # goes into rounds.jsonl
    _understudy: Callable[[], Understudy] | None = None
    _as_reported: Reporting = unchanged
    _receiver: Receiver | None = None

    @cached_property
    def weights(self) -> Tensor:
        """A copy of the global model that the round started from."""
        if self._model is None:
            raise InputError(f"{type(self._attack).__name__} reads the global model: pass weights=")
        return self._model.weights.clone()

    @cached_property
    def data(self) -> Split:
        """The training samples of this client or, for an attack that colludes, of its group."""
        scene = self._attack.scene
        return scene.data(*(self.ids if self._attack.sees == Sees.OWN_DATA else scene.members))

    @property
    def n(self) -> int:
        """The number of clients in the round."""
        return len(self._updates)

    @property
    def ids(self) -> list[int]:
        """The attackers to craft updates for."""
        return self._updates.ids[self._rows].tolist()

    @cached_property
    def own(self) -> Tensor:
        """`[len(ids), d]`: a copy of what they trained."""
        if not self._attack.trains:
            raise InputError(f"{type(self._attack).__name__} reads view.own: set trains = True")
        return self._updates.deltas.index_select(0, self._index)

    @cached_property
    def own_buffers(self) -> dict[str, Tensor]:
        """`[len(ids), ...]` each: a copy of their buffers, such as BatchNorm's statistics."""
        return {name: values[self._index] for name, values in self._updates.buffers.items()}

    @property
    def honest_claims(self) -> tuple[np.ndarray, np.ndarray]:
        """The sizes and the losses that honest clients report."""
        self._require(Sees.ALL_UPDATES, "honest_claims")
        return self._updates.sizes[self._honest_rows], self._updates.losses[self._honest_rows]

    @cached_property
    def honest(self) -> Tensor:
        """A copy of the honest updates, or of the attackers' own if no client is honest."""
        self._require(Sees.ALL_UPDATES, "honest")
        return take_rows(self._updates.deltas, self._honest_rows)

    @property
    def honest_ids(self) -> list[int]:
        self._require(Sees.ALL_UPDATES, "honest_ids")
        return self._updates.ids[self._honest_rows].tolist()

    @property
    def receiver(self) -> int:
        """On a graph, the node that these rows are for. Its own row is among the honest ones."""
        return self._at_a_node("receiver").node

    @property
    def mixing_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """On a graph, those that the receiver gives the honest rows, and the attackers' rows."""
        self._at_a_node("mixing_weights")
        self._require(Sees.ALL_UPDATES, "mixing_weights")
        return self._updates.multipliers[self._honest_rows], self._updates.multipliers[self._rows]

    @property
    def disagreement(self) -> Tensor:
        """On a graph, `[d]`: the receiver's part in the honest models' split at the weakest cut."""
        self._require(Sees.ALL_UPDATES, "disagreement")
        return self._at_a_node("disagreement").sent.disagreement(self.receiver)

    def honest_row(self, position: int) -> Tensor:
        """`self.honest[position]`, without copying the matrix."""
        self._require(Sees.ALL_UPDATES, "honest_row")
        return self._updates.deltas[int(self._honest_rows[position])].clone()

    def reduce_honest(self, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        """`reduce(self.honest)` for a column-wise function, without copying the matrix."""
        self._require(Sees.ALL_UPDATES, "reduce_honest")
        deltas = self._updates.deltas
        rows = torch.as_tensor(self._honest_rows, device=deltas.device)
        return reduce_columns(deltas, lambda block: reduce(block.index_select(0, rows)))

    def honest_moments(self) -> tuple[Tensor, Tensor]:
        """Each coordinate's mean and sample deviation; the deviation of one row is 0."""
        self._require(Sees.ALL_UPDATES, "honest_moments")
        return column_moments(self._updates.deltas, self._honest_rows)

    def rehearse(self, rows: Tensor) -> Tensor:
        """The aggregate that would result if `craft` returned these rows. It changes nothing."""
        self._require(Sees.DEFENCE, "rehearse")
        with self.sending(Forgery(rows)) as updates:
            outcome = self.understudy.fork(None).judge(updates)
        return self.zeros() if outcome is None else outcome.delta

    def send(self, forgery: Forgery) -> Tensor:
        """Report the forgery's sizes, losses and buffers, and return its rows for `craft`."""
        updates = self._updates
        for column, claims in ((updates.sizes, forgery.sizes), (updates.losses, forgery.losses)):
            if claims is not None:
                column[self._rows] = claims
        for name, values in forgery.buffers.items():
            updates.buffers[name][self._index] = values
        return self._checked(forgery.rows)

    @cached_property
    def understudy(self) -> Understudy:
        """A copy of the defence, without its random draws. `fork` it, then `play` rounds on it."""
        self._require(Sees.DEFENCE, "understudy")
        if self._understudy is None:
            raise InputError(f"{type(self._attack).__name__} needs a defence to rehearse against")
        return self._understudy()

    @contextmanager
    def sending(self, forgery: Forgery) -> Iterator[Updates]:
        """The round's updates with this forgery in place, to pass to `Understudy.play`."""
        self._require(Sees.DEFENCE, "sending")
        updates, rows = self._updates, self._rows
        buffers = {name: updates.buffers[name][self._index] for name in forgery.buffers}
        deltas = updates.deltas.index_select(0, self._index)
        before = Forgery(deltas, updates.sizes[rows], updates.losses[rows], buffers)
        try:
            fill_rows(updates.deltas, rows, self.send(forgery))
            yield self._as_reported(updates)
        finally:
            fill_rows(updates.deltas, rows, self.send(before))

    def rng(self, client: int) -> np.random.Generator:
        return self.keys.rng("craft", client, self.round, *self._addressee)

    def noise(self) -> Tensor:
        """`[len(ids), d]`: standard normal noise, keyed by client and round."""
        return torch.stack([normal_like(self._updates.deltas[0], self.rng(c)) for c in self.ids])

    def zeros(self) -> Tensor:
        """`[d]`, with the updates' dtype and device."""
        return torch.zeros_like(self._updates.deltas[0])

    @property
    def _addressee(self) -> tuple[int, ...]:
        """For keys, so that each receiver gets its own draws."""
        return () if self._receiver is None else (self._receiver.node,)

    def _at_a_node(self, member: str) -> Receiver:
        if self._receiver is None:
            raise InputError(f"{type(self._attack).__name__} reads view.{member}: set a topology")
        return self._receiver

    @cached_property
    def _index(self) -> Tensor:
        # Indexing with the array itself would wait for the GPU, once per attacker.
        return torch.from_numpy(self._rows).to(self._updates.deltas.device, non_blocking=True)

    def _checked(self, rows: Any) -> Tensor:
        deltas = self._updates.deltas
        shapes = [deltas.shape[1]], [len(self._rows), deltas.shape[1]]
        found = list(rows.shape) if isinstance(rows, Tensor) else type(rows).__name__
        if found not in shapes:
            raise InputError(
                f"{type(self._attack).__name__} must give a tensor of shape "
                f"{shapes[0]} or {shapes[1]}, not {found}"
            )
        return rows.detach().to(deltas)

    def _require(self, level: Sees, member: str) -> None:
        if self._attack.sees < level:
            raise InputError(
                f"{type(self._attack).__name__} uses view.{member} but declares "
                f"Sees.{self._attack.sees.name}: set sees = Sees.{level.name}"
            )


class Attack(Stateful):
    """Every hook is optional. Hooks that change anything run only while the attack is on."""

    sees = Sees.OWN_DATA
    malicious = True
    trains = True  # False if `craft` ignores `view.own`, which saves training those clients
    measures_unpoisoned = False  # True: by default, success is also measured without the attack
    reads_all_samples = False  # True if it takes samples that honest clients hold
    needs_graph = False  # True if it reads `view.receiver`, so that a server's run refuses it
    needs_server = False  # True if it follows one global model, so that a gossip run refuses it
    needs_fixed_graph = False  # True if it reads `view.disagreement`
    scene: Scene  # set before `prepare` is called

    @property
    def changes_training(self) -> bool:
        hooks = "alter_task", "poison_batch", "success_set"
        return any(getattr(type(self), hook) is not getattr(Attack, hook) for hook in hooks)

    @property
    def crafts(self) -> bool:
        return type(self).craft is not Attack.craft

    @property
    def per_receiver(self) -> bool:
        """On a graph, whether each receiver has a lasting copy of its own to craft for it.

        By default not if it changes training, since `craft` may then rely on what that left.
        """
        return not self.changes_training

    def prepare(self, scene: Scene) -> None:
        """Called once before the run. Raise a `ValueError` if a parameter doesn't suit the data."""

    def observe_model(self, round_number: int, weights: Tensor) -> None:
        """Shown the global weights before each round's training, even while the attack is off."""

    def alter_task(self, task: Task) -> Task:
        """Change how a client trains."""
        poisons = type(self).poison_batch is not Attack.poison_batch
        return replace(task, poison=self.poison_batch) if poisons else task

    def poison_batch(
        self, inputs: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """One client's batch, changed. Several threads may call it at once."""
        return inputs, labels

    def craft(self, view: View) -> Tensor | None:
        """The rows to send: `[len(view.ids), d]`, or `[d]` for all. None sends what was trained."""
        return None

    def craft_payload(self, view: View, payload: Payload) -> None:
        """Change, in place, the `[len(view.ids), ...]` tensors of a local algorithm's reply."""

    def report_size(self, size: float) -> float:
        return size

    def report_loss(self, loss: float) -> float:
        return loss

    def report_validation(self, losses: np.ndarray, author: int | None) -> np.ndarray:
        """Each class's loss under a model made from `author`'s update, or under the global one."""
        return losses

    def success_set(self) -> Split | None:
        """Test inputs with the labels that the attack wants for them, if it has a target.

        It is read at every evaluation, so it may follow a trigger that is still being learnt.
        """
        return None
