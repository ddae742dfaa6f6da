"""The server's socket, and its link to each worker: one stream in each direction."""

import hmac
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator

import grpc

from byzlab.engines.workload import Workload
from byzlab.network import codec, sockets
from byzlab.network.settings import NetworkSettings
from byzlab.protocol.messages import Assign, Join, Message

logger = logging.getLogger(__name__)

_SECONDS_TO_JOIN = 30


class WorkerLink:
    """Takes one reply to each request. A worker that is late or sends anything else is cut off."""

    join: Join

    def __init__(self, context: grpc.ServicerContext, workload: Workload, timeout: float) -> None:
        self.is_open = True
        self.clients: list[int] = []
        self.has_spoken = threading.Event()
        self._context, self._workload, self._timeout = context, workload, timeout
        self._limits = codec.Limits.of(workload, 0)
        self._outbox: queue.SimpleQueue[list[bytes | memoryview] | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._serial = self._answered = 0
        self._deadline = 0.0

    def send(self, message: Message) -> None:
        if isinstance(message, Assign):
            self.clients = message.clients
            self._limits = codec.Limits.of(self._workload, len(self.clients))
        self._serial += 1
        self._deadline = time.monotonic() + self._timeout
        self._outbox.put(codec.encode(self._serial, message))

    def intercept(self, understudy: object) -> None:
        """A worker's attackers act there, before it replies."""

    def receive(self) -> Message | None:
        patience = max(0.0, self._deadline - time.monotonic()) if self.is_open else 0
        try:
            return self._replies.get(timeout=patience)
        except queue.Empty:
            self.close(f"did not answer within transport.timeout = {self._timeout:g} s")
            return None

    def close(self, reason: str | None = None) -> None:
        was_open, self.is_open = self.is_open, False
        if was_open and reason is not None:
            who = f"the worker of clients {describe_ids(self.clients)}"
            logger.warning("%s %s", who if self.clients else "a new worker", reason)
            self._context.cancel()  # first, or the stream might end as if all were well
        self._outbox.put(None)
        self._replies.put(None)

    def outgoing(self) -> Iterator[bytes]:
        while (parts := self._outbox.get()) is not None:
            yield from codec.frames(parts)

    def read(self, incoming: Iterator[bytes], on_join: Callable[["WorkerLink"], None]) -> None:
        """Run by the link's own thread, until the stream ends."""
        try:
            for prefix in incoming:
                serial, message = codec.decode(prefix, incoming, self._limits)
                if not self.has_spoken.is_set() and isinstance(message, Join):
                    self.join = message
                    self.has_spoken.set()
                    on_join(self)
                elif self._answered < serial == self._serial:
                    self._answered = serial
                    self._replies.put(message)
                else:
                    self.close("answered twice, or without being asked")
                    return
        except codec.Malformed as error:
            self.close(f"sent rubbish: {error}")
        except grpc.RpcError:
            pass
        finally:
            self.close("has left")
            self.has_spoken.set()


class Hub:
    """Listens, and queues the links of the workers that show the token and ask to join."""

    def __init__(
        self,
        settings: NetworkSettings,
        workload: Workload,
        token: bytes | None,
        greeting: dict[str, str],
    ) -> None:
        self.greeting = greeting  # sent to each worker as it connects
        self.joining: queue.SimpleQueue[WorkerLink] = queue.SimpleQueue()
        self.links: list[WorkerLink] = []  # those that have been taken from the queue
        self._settings, self._workload, self._token = settings, workload, token
        methods = {"Session": grpc.stream_stream_rpc_method_handler(self._session)}
        calls = 2 * workload.data.num_clients + 16
        self._server, self.address = sockets.listen(settings.address, settings, methods, calls)

    def close(self) -> None:
        while not self.joining.empty():
            self.links.append(self.joining.get())
        for link in self.links:
            link.close()
        self._server.stop(grace=1).wait()

    def _session(self, incoming: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        if self._token and not hmac.compare_digest(sockets.shown_token(context), self._token):
            logger.warning("turned away a worker that has the wrong join token")
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the join token is wrong")
        context.send_initial_metadata(list(self.greeting.items()))
        link = WorkerLink(context, self._workload, self._settings.timeout)
        threading.Thread(target=link.read, args=(incoming, self.joining.put), daemon=True).start()
        if not link.has_spoken.wait(_SECONDS_TO_JOIN):
            link.close("did not ask to join")
        yield from link.outgoing()


def describe_ids(ids: list[int]) -> str:
    """Sorted ids as they are typed: 0-3,7."""
    members = set(ids)
    firsts = [client for client in ids if client - 1 not in members]
    lasts = [client for client in ids if client + 1 not in members]
    return ",".join(f"{a}-{b}" if a < b else f"{a}" for a, b in zip(firsts, lasts, strict=True))
