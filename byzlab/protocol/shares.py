"""Additive secret sharing of real vectors, in fixed point in the ring of 64-bit integers."""

import logging
import ssl
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch

from byzlab.core.updates import Updates
from byzlab.protocol.messages import Share

logger = logging.getLogger(__name__)


def secret_of(
    updates: Updates, row: int, discount: float, group: Mapping[int, float], fraction_bits: int
) -> np.ndarray | None:
    """A row's part of its group's mean, in fixed point; None if a value is out of range."""
    buffers = (updates.buffers[name][row] for name in sorted(updates.buffers))
    payload = [updates.payloads[name][row] for name in sorted(updates.payloads)]
    parts = updates.deltas[row] * discount, *buffers, *payload
    vector = torch.cat([part.reshape(-1).double() for part in parts]).numpy(force=True)
    if not np.abs(vector).max() < largest_value(fraction_bits):
        return None
    weights = np.full(len(vector), 1 / len(group))  # Payloads count equally.
    weights[: len(vector) - sum(values.numel() for values in payload)] = group[updates.ids[row]]
    return encode(vector * weights, fraction_bits)


def length_of(updates: Updates) -> int:
    """Of one row's secret."""
    stacks = updates.deltas, *updates.buffers.values(), *updates.payloads.values()
    return sum(stack.shape[1:].numel() for stack in stacks)


def largest_value(fraction_bits: int) -> float:
    """Values below this have a weighted mean that fits the ring, with a bit spare for rounding."""
    return 2.0 ** (62 - fraction_bits)


def encode(values: np.ndarray, fraction_bits: int) -> np.ndarray:
    return np.rint(np.ldexp(values, fraction_bits)).astype(np.int64).view(np.uint64)


def decode(encoded: np.ndarray, fraction_bits: int) -> np.ndarray:
    return np.ldexp(encoded.view(np.int64).astype(np.float64), -fraction_bits)


def split(secret: np.ndarray, parties: int) -> Iterator[np.ndarray]:
    """Shares that sum to the secret. Any `parties - 1` of them are uniform and independent."""
    rest = secret.copy()
    for _ in range(parties - 1):
        # Never keyed: whoever knew the seed could take the masks off. OpenSSL's generator is as
        # safe as the system's, which seeds it, and ten times as fast.
        mask = np.frombuffer(ssl.RAND_bytes(secret.nbytes), np.uint64)
        rest -= mask
        yield mask
    yield rest


class Inbox:
    """Adds up the shares that a host's clients receive. Any thread may deliver one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._exchange: str | None = None
        self._awaited: dict[int, set[int]] = {}  # by recipient
        self._sums: dict[int, np.ndarray] = {}
        self._early: dict[tuple[int, ...], Share] = {}  # only the latest between two clients

    def expect(self, exchange: str, groups: Mapping[int, Iterable[int]], length: int) -> None:
        """Begin an exchange in which each client awaits one share from each of its group."""
        with self._lock:
            self._exchange = exchange
            self._awaited = {client: set(group) for client, group in groups.items()}
            self._sums = {client: np.zeros(length, np.uint64) for client in groups}
            early, self._early = self._early, {}
            for share in early.values():
                self._add(share)

    def receive(self, share: Share) -> None:
        with self._lock:
            if share.exchange == self._exchange:
                self._add(share)
            else:
                self._early[share.sender, *share.clients] = share

    def complete_sums(self, exchange: str, clients: Sequence[int]) -> dict[int, np.ndarray]:
        """The sums that lack no share. One that did lack a share would be noise."""
        with self._lock:
            if exchange != self._exchange:
                return {}
            sums = {c: self._sums[c] for c in clients if self._awaited.get(c) == set()}
            self._awaited, self._sums = {}, {}
            return sums

    def _add(self, share: Share) -> None:
        (recipient,), values = share.clients, share.values
        if share.exchange != self._exchange or share.sender not in self._awaited.get(recipient, ()):
            logger.warning("ignored a stale or repeated share from client %d", share.sender)
        elif values.dtype != np.uint64 or values.shape != self._sums[recipient].shape:
            logger.warning("ignored a malformed share from client %d", share.sender)
        else:
            self._awaited[recipient].remove(share.sender)
            self._sums[recipient] += values
