"""`transport=grpc`: the server's end."""

import logging
import queue
import secrets
import time
import weakref
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from byzlab.config.components import call
from byzlab.config.composition import Config
from byzlab.engines.workload import Workload
from byzlab.errors import InputError
from byzlab.network.settings import OWN_DATA_KEYS, NetworkSettings, agreement, is_loopback
from byzlab.network.spawning import LocalWorkers, deal_clients
from byzlab.protocol.messages import Message, Refuse
from byzlab.protocol.transport import Link

if TYPE_CHECKING:
    from byzlab.network.hub import Hub, WorkerLink

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Save(Message):
    """The server takes a checkpoint. A worker's own state stays on the worker's disk."""

    number: int


class Grpc:
    """Opens its socket, and spawns its workers, only when the first message is to be sent."""

    def __init__(self, config: Config, workload: Workload, adversary: Any, **options: Any) -> None:
        self.settings: NetworkSettings = call(NetworkSettings, options, "transport")
        self.settings.allow_listening(self.settings.address)
        refuse_informed_attacks(adversary)
        _check_spawn(self.settings, workload.data.num_clients)
        self._config, self._workload = config, workload
        self._agreement = agreement(config, workload)
        self._run, self._checkpoint = secrets.token_hex(8), 0
        self._blocks = self._deal(adversary.roles)
        self._hub: Hub | None = None
        self._spawned: LocalWorkers | None = None
        self.restarts = 0  # of spawned workers, in this process
        self._awaited: set[tuple[int, ...]] = set()  # the clients of those that are starting
        self._announced = 0  # the absent clients at the latest note that we are waiting
        self._opened = ExitStack()
        weakref.finalize(self, self._opened.close)

    def newcomers(self, absent: int, wait: bool) -> list[Link]:
        hub = self._hub or self._open()
        hub.links[:] = [link for link in hub.links if link.is_open]
        deadline = time.monotonic() + self.settings.join_timeout
        if wait and self._spawned is None and absent != self._announced:
            self._announced = absent
            logger.info("waiting at %s; clients without a worker: %d", hub.address, absent)
        while True:
            if self._spawned is not None:
                revived = self._spawned.revive()
                self.restarts += len(revived)
                self._awaited.update(map(tuple, revived))
                wait = wait or bool(self._awaited)  # No round goes on without its clients.
            try:
                link = hub.joining.get(block=wait, timeout=0.2)
            except queue.Empty:
                if not wait:
                    return []
                if time.monotonic() > deadline:
                    raise InputError(
                        f"{absent} clients had no worker after transport.join_timeout = "
                        f"{self.settings.join_timeout:g} s: start them with python -m byzlab.worker"
                    ) from None
            else:
                if link.is_open and self._agrees(link):
                    hub.links.append(link)
                    self._awaited.discard(tuple(link.join.clients))
                    return [link]

    @property
    def address(self) -> str:
        """Where the server listens. Asking opens the socket."""
        return (self._hub or self._open()).address

    def close(self) -> None:
        self._opened.close()
        self._hub = self._spawned = None
        self._awaited.clear()

    def state_dict(self) -> dict[str, Any]:
        if self._hub is not None:
            self._checkpoint += 1
            self._hub.greeting["checkpoint"] = str(self._checkpoint)
            for link in self._hub.links:
                link.send(Save(number=self._checkpoint))
            for link in self._hub.links:
                link.receive()
        return {"run": self._run, "checkpoint": self._checkpoint, "blocks": self._blocks}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.close()  # Workers go back to the checkpoint when they meet a new session.
        self._run, self._checkpoint = state["run"], state["checkpoint"]
        self._blocks = state["blocks"] or self._deal(())

    def _deal(self, together: Collection[int]) -> list[list[int]]:
        return deal_clients(self._workload.data.num_clients, self.settings.spawn or 1, together)

    def _open(self) -> "Hub":
        from byzlab.network.hub import Hub

        settings, token = self.settings, self.settings.token()
        if settings.spawn and token is None:
            token = secrets.token_bytes(16)  # Other users of this machine can reach loopback too.
        greeting = {
            "run": self._run,
            "session": secrets.token_hex(8),
            "checkpoint": str(self._checkpoint),
            "timeout": str(settings.timeout),
        }
        # Entered first, and so closed last: the workers get to hear the end from the hub.
        workers = self._opened.enter_context(ExitStack())
        self._hub = Hub(settings, self._workload, token, greeting)
        self._opened.callback(self._hub.close)
        if settings.spawn and token:
            transport = self._config["transport"] | {"address": self._hub.address}
            config = self._config | {"transport": transport}
            self._spawned = LocalWorkers(config, self._blocks, token)
            workers.callback(self._spawned.close)
        return self._hub

    def _agrees(self, link: "WorkerLink") -> bool:
        theirs = link.join.settings
        differing = [
            key
            for key, digest in self._agreement.items()
            if theirs.get(key) != digest and (key in theirs or key not in OWN_DATA_KEYS)
        ]
        if differing:
            reason = f"the worker and the server differ in {', '.join(differing)}"
            logger.warning("turned a worker away: %s", reason)
            link.send(Refuse(reason=f"{reason}: give both the same overrides"))
            link.close()
        return not differing


def refuse_informed_attacks(adversary: Any) -> None:
    for group in adversary.groups:
        if group.attack.sees.name != "OWN_DATA":
            raise InputError(
                f"{group.name} needs to see other clients' updates, but under transport=grpc they "
                "stay on their own workers: use transport=in_process"
            )


def _check_spawn(settings: NetworkSettings, num_clients: int) -> None:
    if not settings.spawn:
        return
    if settings.spawn > num_clients:
        raise InputError(f"transport.spawn = {settings.spawn} exceeds the {num_clients} clients")
    if not is_loopback(settings.address):
        raise InputError("transport.spawn hosts every client here, so use a loopback address")
    if (settings.cert is None) != (settings.ca is None):
        raise InputError("spawned workers use TLS only with both transport.cert and transport.ca")
