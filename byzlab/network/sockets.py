"""Listening and dialling with gRPC, on raw bytes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import grpc

from byzlab.errors import InputError
from byzlab.network.settings import NetworkSettings, split_address

SERVICE = "byzlab.Federation"
TOKEN = "token-bin"  # the metadata key of a join token, or of two workers' password

_LISTENING = (
    ("grpc.so_reuseport", 0),  # Two runs on one port would each get some of the workers.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
)
_DIALLING = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # A new attempt doesn't inherit an old one's back-off.
    ("grpc.keepalive_time_ms", 30_000),  # A machine that vanishes closes no connection.
    ("grpc.http2.max_pings_without_data", 0),
)


class _Daemons(ThreadPoolExecutor):
    """A thread for each call. A pool's threads would keep Python from exiting while one is open."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        threading.Thread(
            target=lambda: future.set_result(work(*args, **kwargs)), daemon=True
        ).start()
        return future


def listen(
    address: str, settings: NetworkSettings, methods: dict[str, Any], calls: int
) -> tuple[grpc.Server, str]:
    """A started server that takes up to `calls` at once, and the address that it has."""
    settings.allow_listening(address)
    handlers = [grpc.method_handlers_generic_handler(SERVICE, methods)]
    server = grpc.server(_Daemons(), handlers, options=_LISTENING, maximum_concurrent_rpcs=calls)
    try:
        if settings.cert is None:
            port = server.add_insecure_port(address)
        else:
            pair = settings.read("key"), settings.read("cert")
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    except RuntimeError:
        tls = ", or transport.cert and transport.key are no PEM pair" if settings.cert else ""
        raise InputError(f"cannot listen on {address}: it is in use or not ours{tls}") from None
    server.start()
    return server, f"{split_address(address)[0]}:{port}"


def dial(address: str, settings: NetworkSettings) -> grpc.Channel:
    settings.allow_dialling(address)
    target = f"dns:///{address}"
    if settings.ca is None:
        return grpc.insecure_channel(target, _DIALLING)
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(settings.read("ca")), _DIALLING)


def shown_token(context: grpc.ServicerContext) -> bytes:
    token: bytes = dict(context.invocation_metadata()).get(TOKEN, b"")
    return token
