"""Short and long histories of updates, by client id."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from byzlab.core.matrices import empty_matrix, finite_rows
from byzlab.errors import InputError

KINDS = frozenset({"short", "long"})


class History:
    """Each client's last `window` deltas (the short history is their mean) and its sum of all.

    Only the kinds in `keep` are stored, and only for clients that have been seen. Stored rows
    are never changed in place, so a fork shares them.
    """

    def __init__(self, window: int = 3, keep: Iterable[str] = KINDS) -> None:
        self.window = window
        self.keep = frozenset(keep)
        self._counts: dict[int, int] = {}
        self._recent: dict[int, tuple[Tensor, ...]] = {}
        self._sums: dict[int, Tensor] = {}

    def record(self, ids: Iterable[int], deltas: Tensor) -> None:
        """Add a round's deltas. One with a NaN or an infinity is left out."""
        finite = finite_rows(deltas) if self.keep else [True] * len(deltas)
        for row, client in enumerate(map(int, ids)):
            if not finite[row]:
                continue
            self._counts[client] = self.count(client) + 1
            if not self.keep:
                continue
            delta = deltas[row].clone()
            if "short" in self.keep:
                self._recent[client] = (*self._recent.get(client, ()), delta)[-self.window :]
            if "long" in self.keep:
                before = self._sums.get(client)
                # Huge finite deltas saturate; an infinity would stay for ever.
                self._sums[client] = delta if before is None else (before + delta).nan_to_num_()

    def count(self, client: int) -> int:
        """The number of deltas recorded for this client."""
        return self._counts.get(client, 0)

    def recent(self, client: int) -> tuple[Tensor, ...]:
        """Copies of the deltas in this client's window, oldest first."""
        return tuple(delta.clone() for delta in self._window(client))

    def _window(self, client: int) -> tuple[Tensor, ...]:
        self._require("short")
        return self._recent.get(client, ())[-self.window :]

    def short(self, ids: Iterable[int], out: Tensor | None = None) -> Tensor:
        """`[n, d]`: each client's mean over its window."""
        windows = [self._window(client) for client in ids]
        means = empty_matrix(len(windows), windows[0][0]) if out is None else out
        for mean, (first, *rest) in zip(means, windows, strict=True):
            share = 1 / (1 + len(rest))
            torch.mul(first, share, out=mean)
            for delta in rest:
                mean.add_(delta, alpha=share)
        return means.nan_to_num_()

    def long(self, ids: Iterable[int]) -> Tensor:
        """`[n, d]`: each client's sum over all its rounds."""
        self._require("long")
        sums = [self._sums[client] for client in ids]
        return torch.stack(sums, out=empty_matrix(len(sums), sums[0]))

    def fork(self) -> "History":
        """A copy that can be advanced without changing this one."""
        fork = History(self.window, self.keep)
        fork.load_state_dict(self.state_dict())
        return fork

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": dict(self._counts),
            "recent": dict(self._recent),
            "sums": dict(self._sums),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._counts = dict(state["counts"])
        self._recent = dict(state["recent"])
        self._sums = dict(state["sums"])

    def _require(self, kind: str) -> None:
        if kind not in self.keep:
            raise InputError(
                f"the {kind} history is not kept: add '{kind}' to the rule's histories"
            )
