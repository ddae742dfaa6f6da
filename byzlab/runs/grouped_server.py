"""Several federations side by side, which share the clock of rounds and nothing else."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import torch

from byzlab.config.components import resolve
from byzlab.core.attributes import Attributes
from byzlab.core.layout import ModelState
from byzlab.core.reach import Reach, Results
from byzlab.core.snapshots import snapshot
from byzlab.core.state import Checkpointed
from byzlab.errors import InputError
from byzlab.protocol.costs import Costs
from byzlab.protocol.joint_reports import joint_report
from byzlab.protocol.messages import Message
from byzlab.protocol.plan import RoundReport

if TYPE_CHECKING:
    from server import Server
else:
    Server = resolve("byzlab.server.Server")  # An import statement might find a user's module.


class Memories(Checkpointed, Protocol):
    """What the clients' side keeps for each group."""

    def facing(self, federation: int, round_number: int) -> AbstractContextManager[None]: ...


class GroupedServer(Server):
    """Each group has a whole `Server` of its own, and `model` is the ensemble of their models.

    A group whose weights are no longer finite stops training, and the others go on. `code` is the
    users' classes and functions that every group runs.
    """

    def __init__(
        self, groups: Sequence[Server], memories: Memories, code: Sequence[object], **parts: Any
    ) -> None:
        super().__init__(**parts)
        self.groups, self._memories = list(groups), memories
        self.model = ModelState.ensemble([group.model for group in self.groups])
        self._askable: frozenset[int] | None = None
        self.pool.listeners.append(self._refuse_outsiders)
        places = Reach(code, methods_of(self.groups)).writable_places()
        self._shared = Attributes([], [p for p in places if not isinstance(p, Results)])

    def select_clients(
        self, possible_clients: Iterable[int] | None = None, num_clients: int | None = None
    ) -> list[tuple[int, int]]:
        if num_clients is not None:
            raise InputError("each group selects its own share of per_round: leave out num_clients")
        possible = set(self.participants if possible_clients is None else possible_clients)
        self._ids(possible)
        self.selected_clients, sizes = [], list[tuple[int, int]]()
        for _, group in self._training():
            with self._serving(group, "select"):
                sizes += group.select_clients(possible.intersection(group.participants))
            self.selected_clients += group.selected_clients
        by_id = sorted(zip(self.selected_clients, sizes, strict=True))
        self.selected_clients.sort()
        return [size for _, size in by_id]

    def train_model(
        self,
        num_epochs: int | None = None,
        batch_size: int | None = None,
        minibatch: float | None = None,
        clients: Iterable[int] | None = None,
    ) -> Costs:
        asked = None if clients is None else list(map(int, clients))
        self._ids(asked)
        costs: Costs = {}
        for number, group in self._training():
            own = None if asked is None else [c for c in asked if c in group.participants]
            with self._serving(group, "train"), self._memories.facing(number, self.round):
                costs |= group.train_model(num_epochs, batch_size, minibatch, own)
        return costs

    def update_model(self) -> RoundReport:
        reports = {}
        for number, group in self._training():
            with self._serving(group, "update"):
                reports[number] = group.update_model()
        if not reports:
            raise InputError("every group's model has diverged")
        self._refuse_shared_state()
        report = joint_report(reports, self._cohort_f)
        if self.plan.keep_history:
            self.history.record(report.updates.ids, report.updates.deltas)
        self.model = ModelState.ensemble([group.model for group in self.groups])
        self.round += 1
        return report

    def dispatch(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("each group has a server of its own: use one of server.groups")

    collect = understudy = dispatch

    @property
    def is_between_rounds(self) -> bool:
        return all(group.is_between_rounds for group in self.groups)

    def state_dict(self) -> dict[str, Any]:
        def gather() -> dict[str, Any]:
            groups = [group.state_dict() for group in self.groups]
            return {
                "round": self.round,
                "participants": self.participants,
                "weights": torch.stack([state.pop("weights") for state in groups]),
                "groups": groups,
                "history": self.history.state_dict(),
                "memories": self._memories.state_dict(),
            }

        return snapshot(gather)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = snapshot(lambda: state)
        self.round, self.participants = state["round"], state["participants"]
        for group, own, weights in zip(self.groups, state["groups"], state["weights"], strict=True):
            group.load_state_dict(own | {"weights": weights.clone()})
        self.history.load_state_dict(state["history"])
        self._memories.load_state_dict(state["memories"])
        self.model = ModelState.ensemble([group.model for group in self.groups])

    def _training(self) -> list[tuple[int, Server]]:
        return [(at, group) for at, group in enumerate(self.groups) if group.model.is_finite()]

    @contextmanager
    def _serving(self, group: Server, step: str) -> Iterator[None]:
        self._askable = frozenset(group.plan.participants)
        try:
            with group.keyed(step):
                yield
        finally:
            self._askable = None

    def _refuse_outsiders(self, message: Message) -> None:
        if self._askable is not None and (others := set(message.clients) - self._askable):
            raise InputError(
                f"one group's server sent a {type(message).__name__} to client {min(others)} of "
                "another, which would void the certificate: ask only the clients that you are given"
            )

    def _refuse_shared_state(self) -> None:
        for place, name in self._shared.state_dict().get("values", ()):
            raise InputError(
                f"{place.rpartition(' ')[0]}.{name} has changed, and every group can read it, "
                "which would void the certificate: keep it in self.state"
            )


def methods_of(servers: Sequence[Server]) -> list[object]:
    """The parts of these servers that a user may have written."""
    return [(s.defence, s.selector, s.policy, s.plan.algorithm) for s in servers]
