"""Secret shares on their way from one worker straight to another."""

import hmac
import logging
import queue
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain

import grpc

from byzlab.errors import InputError
from byzlab.network import codec, sockets
from byzlab.network.host import Host
from byzlab.network.settings import NetworkSettings
from byzlab.protocol.messages import Peer, Share

logger = logging.getLogger(__name__)

Outbox = queue.SimpleQueue[list[bytes | memoryview] | None]


class Peering:
    """A pair's password tells whose shares these are, so no worker can send another's."""

    def __init__(
        self,
        address: str,
        settings: NetworkSettings,
        host: Callable[[], Host],
        limits: codec.Limits,
        calls: int,
    ) -> None:
        self._settings, self._host, self._limits = settings, host, limits
        methods = {"Shares": grpc.stream_unary_rpc_method_handler(self._receive)}
        self._server, self.address = sockets.listen(address, settings, methods, calls)

    def post(self, shares: Iterator[Share], timeout: float) -> None:
        """Deliver the shares to all the peers at once, so that one that hangs delays no other."""
        host = self._host()
        own, peer_of = set(host.ids), {c: peer for peer in host.peers for c in peer.clients}
        outboxes: dict[str, Outbox] = {}
        with ExitStack() as calls:
            for share in shares:
                if share.clients[0] in own:
                    host.handle(share)
                elif (peer := peer_of.get(share.clients[0])) is not None:
                    if peer.password not in outboxes:
                        outboxes[peer.password] = self._call(peer, timeout, calls)
                    outboxes[peer.password].put(codec.encode(0, share))
            for outbox in outboxes.values():
                outbox.put(None)

    def close(self) -> None:
        self._server.stop(grace=None).wait()

    def _call(self, peer: Peer, timeout: float, calls: ExitStack) -> Outbox:
        outbox: Outbox = queue.SimpleQueue()
        try:
            channel = calls.enter_context(sockets.dial(peer.address, self._settings))
        except InputError as error:
            logger.warning("no shares were sent to a peer: %s", error)
            return outbox
        frames = chain.from_iterable(map(codec.frames, iter(outbox.get, None)))
        call = channel.stream_unary(f"/{sockets.SERVICE}/Shares").future(
            frames, timeout, metadata=[(sockets.TOKEN, peer.password.encode())]
        )

        @calls.callback
        def finish() -> None:
            outbox.put(None)
            if (error := call.exception()) is not None:
                logger.warning("shares for %s were lost: %s", peer.address, error.details())

        return outbox

    def _receive(self, incoming: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        host, shown = self._host(), sockets.shown_token(context)
        known = (p for p in host.peers if hmac.compare_digest(p.password.encode(), shown))
        if (peer := next(known, None)) is None:
            context.set_code(grpc.StatusCode.UNAUTHENTICATED)
            context.set_details("the server has not introduced us")
            return b""
        senders, recipients = set(peer.clients), {(client,) for client in host.ids}
        try:
            for prefix in incoming:
                _, share = codec.decode(prefix, incoming, self._limits)
                if not isinstance(share, Share) or share.round is not None:
                    raise codec.Malformed("it is no share")
                if share.sender not in senders or tuple(share.clients) not in recipients:
                    raise codec.Malformed("it is not from that worker's client to one of ours")
                host.handle(share)
        except codec.Malformed as error:
            logger.warning("the peer at %s sent rubbish: %s", peer.address, error)
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return b""
