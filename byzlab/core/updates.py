"""What clients send in a round: one matrix, and a few numbers per row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from byzlab.core.layout import Models, ModelState, model_of
from byzlab.core.matrices import empty_matrix, finite_rows, take_rows
from byzlab.errors import InputError

Crafted = list[tuple[np.ndarray, Tensor]]  # positions, with a row for each, or one for all

_PER_ROW_DEFAULTS = {
    "sizes": np.array([1.0]),
    "multipliers": np.array([1.0]),
    "staleness": np.array([0]),
    "losses": np.array([np.nan]),
    "samples": np.array([0]),
    "unreported": np.array([0]),
}


@dataclass(frozen=True)
class Updates:
    """One row per client. Everything but `ids`, `multipliers` and `staleness` can be a lie."""

    deltas: Tensor  # [n, d]: trained minus starting weights
    ids: np.ndarray
    sizes: np.ndarray  # samples held
    multipliers: np.ndarray  # the server's own weights, such as the number of times drawn
    staleness: np.ndarray  # rounds since the starting weights were current
    losses: np.ndarray  # mean loss over the local steps
    samples: np.ndarray  # samples trained on, repeats included
    unreported: np.ndarray  # the true count less that one, for the costs; a defence gets zeros
    buffers: Mapping[str, Tensor]  # [n, ...] each: values after training, not differences
    payloads: Mapping[str, Tensor] = field(default_factory=dict)  # [n, ...]: a local algorithm's

    @classmethod
    def of(
        cls,
        deltas: Tensor,
        ids: ArrayLike | None = None,
        buffers: Mapping[str, Tensor] | None = None,
        payloads: Mapping[str, Tensor] | None = None,
        **per_row: ArrayLike | None,
    ) -> "Updates":
        """Updates from a matrix. Ids default to row numbers, and sizes to 1."""
        if deltas.ndim != 2 or deltas.shape[1] == 0 or not deltas.is_floating_point():
            found = f"{deltas.dtype} of shape {list(deltas.shape)}"
            raise InputError(f"updates must be a floating-point [n, d] matrix, not {found}")
        n = len(deltas)
        columns: dict[str, Any] = {k: v.repeat(n) for k, v in _PER_ROW_DEFAULTS.items()}
        columns["ids"] = np.arange(n)
        for name, given in {"ids": ids, **per_row}.items():
            if given is not None:
                columns[name] = np.array(given, dtype=columns[name].dtype)
                if columns[name].shape != (n,):
                    raise InputError(f"{name} must hold one value for each of the {n} rows")
        if len(set(columns["ids"].tolist())) < n:
            raise InputError("ids must be distinct")
        return cls(deltas=deltas, buffers=buffers or {}, payloads=payloads or {}, **columns)

    @classmethod
    def blank(
        cls,
        ids: Sequence[int],
        like: ModelState,
        sizes: np.ndarray | None = None,
        payload_shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> "Updates":
        """Rows for these clients, with the deltas yet to be written."""
        buffers = {name: b.expand(len(ids), *b.shape).clone() for name, b in like.buffers.items()}
        shapes = (payload_shapes or {}).items()
        payloads = {name: like.weights.new_zeros(len(ids), *shape) for name, shape in shapes}
        return cls.of(empty_matrix(len(ids), like.weights), ids, buffers, payloads, sizes=sizes)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> "Updates":
        """These rows, by position. The matrix is copied unless they are all of it, in order."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        index = torch.as_tensor(rows, dtype=torch.long, device=self.deltas.device)
        return Updates(
            take_rows(self.deltas, np.asarray(rows, int)),
            buffers={name: values[index] for name, values in self.buffers.items()},
            payloads={name: values[index] for name, values in self.payloads.items()},
            **{name: getattr(self, name)[rows] for name in ("ids", *_PER_ROW_DEFAULTS)},
        )

    def copy(self) -> "Updates":
        """One that shares no memory with this."""
        return Updates(
            empty_matrix(len(self), self.deltas).copy_(self.deltas),
            buffers={name: values.clone() for name, values in self.buffers.items()},
            payloads={name: values.clone() for name, values in self.payloads.items()},
            **{name: getattr(self, name).copy() for name in ("ids", *_PER_ROW_DEFAULTS)},
        )

    @staticmethod
    def join(parts: Sequence["Updates"]) -> "Updates":
        if len(parts) == 1:
            return parts[0]
        return Updates.of(
            torch.cat([part.deltas for part in parts]),
            buffers=_joined([part.buffers for part in parts]),
            payloads=_joined([part.payloads for part in parts]),
            **{
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in ("ids", *_PER_ROW_DEFAULTS)
            },
        )

    def trained_models(self, starts: Models) -> dict[int, ModelState]:
        """Each client's model after the training that gave its update."""
        return {
            client: ModelState(
                model_of(starts, client).weights + self.deltas[row],
                {name: values[row].clone() for name, values in self.buffers.items()},
            )
            for row, client in enumerate(self.ids.tolist())
        }

    def well_formed(self) -> np.ndarray:
        """Whether each row's numbers are all finite, and its size is not negative."""
        sound = finite_rows(self.deltas) & np.isfinite(self.sizes) & (self.sizes >= 0)
        if self.buffers and len(self):
            flat = [values.reshape(len(self), -1).double() for values in self.buffers.values()]
            sound &= finite_rows(torch.cat(flat, dim=1))
        for values in self.payloads.values() if len(self) else ():
            sound &= finite_rows(values.reshape(len(self), -1))
        return sound


def _joined(parts: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
