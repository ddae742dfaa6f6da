"""A worker: it joins a server, and answers for its clients until the run is over."""

import logging
import queue
import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

import grpc

from byzlab.config.components import call, class_of
from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.state import Checkpointed
from byzlab.errors import InputError
from byzlab.network import codec, sockets
from byzlab.network.checkpoints import Checkpoints
from byzlab.network.hub import describe_ids
from byzlab.network.peers import Outbox, Peering
from byzlab.network.settings import (
    OWN_DATA_KEYS,
    NetworkSettings,
    agreement,
    is_loopback,
    split_address,
)
from byzlab.network.transport import Save, refuse_informed_attacks
from byzlab.protocol.collection import Collection
from byzlab.protocol.messages import Assign, Finish, Join, Message, Refuse, Share, Train
from byzlab.runs.assembly import assemble_parties
from byzlab.runs.own_data import load_own_data
from byzlab.runs.workloads import load_workload
from byzlab.store.migrations import FORMAT_VERSION, migrated_worker_state
from byzlab.store.pinning import pinned

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


class Worker:
    """It builds everything from its own config: the server never names code for it to run."""

    def __init__(
        self,
        config: Config,
        network: NetworkSettings,
        clients: list[int],
        count: int = 1,
        own_data: bool = False,
        listen: str | None = None,
        token: bytes | None = None,
    ) -> None:
        self._settings: Settings = call(Settings, config, "")
        self._network = network
        self._network.allow_dialling(self._network.address)
        if split_address(self._network.address)[1] == 0:
            raise InputError("set transport.address to the host:port at which the server waits")
        self._clients, self._count, self._own_data = clients, count, own_data
        self._token = token or self._network.token()
        self._listen = self._share_address(listen)
        self._peering: Peering | None = None
        self._greeting: dict[str, str] = {}
        self._session: str | None = None
        self._assemble()
        hashes = agreement(pinned(config), self._workload).items()
        self._agreement = {k: v for k, v in hashes if not (own_data and k in OWN_DATA_KEYS)}

    def serve(self) -> None:
        """Return when the run has finished. A lost connection is made again."""
        if self._listen is not None:
            limits, calls = codec.Limits.of(self._workload, 1), len(self._workload.data.shards) + 16
            self._peering = Peering(self._listen, self._network, lambda: self.host, limits, calls)
        try:
            self._last_heard, said = time.monotonic(), None
            while (trouble := self._attend()) is not None:
                if time.monotonic() - self._last_heard > self._network.join_timeout:
                    raise InputError(f"gave up after transport.join_timeout: {trouble}")
                if trouble != said:
                    logger.info("%s; trying again", said := trouble)
                time.sleep(_RETRY_SECONDS)
        finally:
            if self._peering is not None:
                self._peering.close()

    def _share_address(self, listen: str | None) -> str | None:
        if not class_of(self._settings.collection, "collection", Collection).hides_updates:
            if listen is not None:
                raise InputError("--listen is for the shares of collection=secret_shared")
            return None
        if (self._network.cert is None) != (self._network.ca is None):
            raise InputError(
                "workers take shares as they send them: set transport.cert, key and ca"
            )
        server_host = split_address(self._network.address)[0]
        if listen is None and not is_loopback(self._network.address):
            raise InputError("secret sharing needs --listen HOST:PORT, for other workers to reach")
        self._network.allow_listening(listen := listen or f"{server_host}:0")
        if split_address(listen)[0] in ("0.0.0.0", "[::]"):
            raise InputError("--listen is passed on to other workers, so it must name this machine")
        return listen

    def _assemble(self) -> None:
        settings, is_own = self._settings, self._own_data
        self._workload = (
            load_own_data(settings, self._clients) if is_own else load_workload(settings)
        )
        parties = assemble_parties(settings, self._workload, shares_root=not is_own)
        refuse_informed_attacks(parties.adversary)
        self.host = parties.host
        self._parts: dict[str, Checkpointed] = {"host": self.host, "attack": parties.adversary}
        self.host.register_handlers(Save, self._save)
        if self._listen is not None:
            self.host.post = self._post
            del self.host.handlers[Train]  # It never sends an update in the clear, even if asked.

    def _attend(self) -> str | None:
        """One connection. Returns why it ended, unless that was the end of the run."""
        address = None if self._peering is None else self._peering.address
        join = Join(
            clients=self._clients, count=self._count, settings=self._agreement, address=address
        )
        outbox: Outbox = queue.SimpleQueue()
        outbox.put(codec.encode(0, join))
        outgoing = chain.from_iterable(map(codec.frames, iter(outbox.get, None)))
        limits = codec.Limits.of(self._workload, self._workload.data.num_clients)
        trouble: str | None = "the server closed the connection"
        with sockets.dial(self._network.address, self._network) as channel:
            incoming = channel.stream_stream(f"/{sockets.SERVICE}/Session")(
                outgoing, metadata=[(sockets.TOKEN, self._token)] if self._token else []
            )
            try:
                self._greeting = dict(incoming.initial_metadata())
                for prefix in incoming:
                    serial, message = codec.decode(prefix, incoming, limits)
                    if isinstance(message, Refuse):
                        if not message.may_pass:
                            raise InputError(f"the server refused this worker: {message.reason}")
                        return message.reason
                    if isinstance(message, Finish):
                        self._checkpoints().clear()
                        trouble = None
                    outbox.put(codec.encode(serial, message and self._answer(message)))
                    self._last_heard = time.monotonic()
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                    raise InputError("the server refused this worker's join token") from None
                trouble = trouble and f"no connection to {self._network.address}: {error.details()}"
            except codec.Malformed as error:
                trouble = f"the server sent rubbish: {error}"
            finally:
                outbox.put(None)
        return trouble

    def _answer(self, message: Message) -> Any:
        if isinstance(message, Assign):
            self._clients = message.clients
            logger.info("hosting clients %s", describe_ids(self._clients))
            if self._greeting["session"] != self._session:
                self._enter_session()
        return self.host.release(message, self.host.handle(message))

    def _enter_session(self) -> None:
        """A server that has just started is at its checkpoint, so go back there too."""
        if self._session is not None:
            self._assemble()
        self._session, number = self._greeting["session"], int(self._greeting["checkpoint"])
        if (saved := self._checkpoints().rewind_to(number)) is not None:
            saved = migrated_worker_state(saved)
            for name, part in self._parts.items():
                part.load_state_dict(saved[name])
        elif number:
            logger.warning("no saved state for these clients is here, so they start afresh")

    def _save(self, message: Save) -> None:
        state = {name: part.state_dict() for name, part in self._parts.items()}
        self._checkpoints().save(message.number, {"format_version": FORMAT_VERSION, **state})

    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self._settings.results_dir, self._greeting["run"], self._clients)

    def _post(self, shares: Iterator[Share]) -> None:
        assert self._peering is not None
        # Half, so that a peer that hangs doesn't make this worker late as well.
        self._peering.post(shares, float(self._greeting["timeout"]) / 2)
