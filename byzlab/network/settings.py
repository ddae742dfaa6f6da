"""`transport=grpc`'s settings, and the rule that keeps an unprotected run on loopback."""

import ipaddress
import json
import re
from dataclasses import dataclass
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import Field

from byzlab.config.composition import Config
from byzlab.config.ranges import Count
from byzlab.config.settings import INCIDENTAL_KEYS
from byzlab.core.layout import saved_tensors
from byzlab.engines.workload import Workload
from byzlab.errors import InputError

Seconds = Annotated[float, Field(gt=0, le=1e6)]

OWN_DATA_KEYS = frozenset({"dataset", "partition"})
_PER_MACHINE_KEYS = INCIDENTAL_KEYS | {"transport", "device", "engine", "resources"}
_SHORTEST_TOKEN, _LONGEST_TOKEN = 16, 1024


@dataclass(frozen=True)
class NetworkSettings:
    address: str
    spawn: Count
    timeout: Seconds
    join_timeout: Seconds
    token_file: str | None
    cert: str | None
    key: str | None
    ca: str | None
    insecure: bool

    def __post_init__(self) -> None:
        if find_spec("grpc") is None:
            raise InputError("transport=grpc needs grpcio: in a clone, run pip install '.[grpc]'")
        split_address(self.address)
        if (self.cert is None) != (self.key is None):
            raise InputError("transport.cert and transport.key must be set together")
        self.token()
        for name in ("cert", "key", "ca"):
            self.read(name)

    def read(self, name: str) -> bytes | None:
        """The file that a setting names."""
        path = getattr(self, name)
        try:
            return None if path is None else Path(path).expanduser().read_bytes()
        except OSError as error:
            # Not the path: someone may have typed the secret itself in its place.
            raise InputError(f"transport.{name} must name a file: {error.strerror}") from None

    def token(self) -> bytes | None:
        if (content := self.read("token_file")) is None:
            return None
        if not _SHORTEST_TOKEN <= len(content.strip()) <= _LONGEST_TOKEN:
            raise InputError(
                f"transport.token_file must hold {_SHORTEST_TOKEN} to {_LONGEST_TOKEN} characters"
            )
        return content.strip()

    def allow_listening(self, address: str) -> None:
        self._allow(f"listening on {address}", address, self.cert, "transport.cert, transport.key")

    def allow_dialling(self, address: str) -> None:
        self._allow(f"connecting to {address}", address, self.ca, "transport.ca")

    def _allow(self, action: str, address: str, tls: str | None, tls_keys: str) -> None:
        if not (is_loopback(address) or self.insecure or (tls and self.token_file)):
            raise InputError(
                f"{action} needs TLS and a join token: set {tls_keys} and transport.token_file "
                "or, on a network that you trust, transport.insecure=true"
            )


def split_address(address: str) -> tuple[str, int]:
    """Host and port. gRPC's other kinds of target, such as unix:, are no addresses."""
    match = re.fullmatch(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})", address)
    if match is None or int(match[2]) > 65535 or match[1].lower() in ("unix", "unix-abstract"):
        raise InputError(f"an address is host:port, such as 127.0.0.1:7000, not {address[:80]!r}")
    return match[1], int(match[2])


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def agreement(config: Config, workload: Workload) -> dict[str, str]:
    """A hash of each setting that a worker and its server must have in common."""
    shared = {key: value for key, value in config.items() if key not in _PER_MACHINE_KEYS}
    tensors = saved_tensors(workload.model).items()
    shared["the model's shapes"] = {name: list(tensor.shape) for name, tensor in tensors}
    shared["objective.mean and std, or what else it derives"] = workload.objective.facts()
    texts = {key: json.dumps(value, sort_keys=True) for key, value in shared.items()}
    return {key: sha256(text.encode()).hexdigest()[:12] for key, text in texts.items()}
