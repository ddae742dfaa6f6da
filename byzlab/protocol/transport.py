"""What carries messages, and the transport within one process."""

from collections.abc import Mapping
from typing import Any, Protocol

from byzlab.core.state import Checkpointed
from byzlab.errors import InputError
from byzlab.protocol.handlers import Handlers, Rehearsals
from byzlab.protocol.messages import Join, Message


class Link(Protocol):
    """The way to one host."""

    join: Join

    @property
    def is_open(self) -> bool: ...

    def send(self, message: Message) -> None: ...

    def intercept(self, understudy: Rehearsals) -> None:
        """Let the attackers act on the reply to the last message, if they are in this process."""

    def receive(self) -> Message | None:
        """The reply to the last message, if there is one in time."""

    def close(self, reason: str | None = None) -> None: ...


class Transport(Checkpointed, Protocol):
    restarts: int  # of workers that died

    def newcomers(self, absent: int, wait: bool) -> list[Link]:
        """The hosts that have asked to join since the last call. The first call opens it."""

    def close(self) -> None: ...


class InProcess:
    """A transport with one link, to a host that has every client. Nothing is copied."""

    restarts = 0

    def __init__(self, host: Handlers, num_clients: int) -> None:
        self.join = Join(clients=list(range(num_clients)))
        self.is_open = False
        self._host = host
        # A stack, since a rehearsal may put questions to the host while its updates wait.
        self._replies: list[tuple[Message, Any]] = []

    def newcomers(self, absent: int, wait: bool) -> list[Link]:
        if self.is_open and wait:
            raise InputError("the handler for Join refused the only host there is")
        was_open, self.is_open = self.is_open, True
        return [] if was_open else [self]

    def send(self, message: Message) -> None:
        self._replies.append((message, self._host.handle(message)))

    def intercept(self, understudy: Rehearsals) -> None:
        self._replies.append((Message(), self._host.release(*self._replies.pop(), understudy)))

    def receive(self) -> Message | None:
        return self._host.release(*self._replies.pop())

    def close(self, reason: str | None = None) -> None:
        if reason is not None:  # Within one process, a bad reply is a bug and not an accident.
            raise RuntimeError(f"the host {reason}")

    def state_dict(self) -> dict[str, Any]:
        return self._host.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._host.load_state_dict(state)
