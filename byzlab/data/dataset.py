"""A dataset, held whole as tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

Augment = Callable[[Tensor, np.random.Generator], Tensor]

_QUANTILES = 10


def scaling(
    divisor: float, mean: Sequence[float], std: Sequence[float], **more: Any
) -> dict[str, Any]:
    """The `preprocessing` of inputs that are (value / divisor - mean) / std, by channel."""
    return {"kind": "scaling", "divisor": divisor, "mean": [*mean], "std": [*std], **more}


@dataclass(frozen=True, eq=False)
class Split:
    inputs: Tensor  # [samples, ...]
    labels: Tensor  # [samples] classes, int64 from 0; or [samples, targets] numbers
    owners: np.ndarray | None = None  # each sample's natural client, where the data has them

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, samples: np.ndarray) -> "Split":
        index = torch.as_tensor(samples, dtype=torch.long, device=self.labels.device)
        owners = None if self.owners is None else self.owners[samples]
        return Split(self.inputs.index_select(0, index), self.labels[index], owners)

    def to(self, device: torch.device) -> "Split":
        return Split(self.inputs.to(device), self.labels.to(device), self.owners)


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split
    test: Split
    num_classes: int  # or of targets: the width of a model's output
    # Per channel: inputs are (pixel - mean) / std, with pixels in [0, 1].
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    augment: Augment | None = None  # applied to each training batch
    class_names: Sequence[str] | None = None
    owner_groups: Sequence[str | None] | None = None  # each natural client's group
    fingerprint: str | None = None  # of a user's own data, so that editing it gives a new run
    # A process reuses the dataset while these are unchanged. None: it is loaded for every run.
    files: Sequence[Path] | None = None
    # How raw values became inputs, in JSON's types. None: they are the inputs, or it is unknown.
    preprocessing: Mapping[str, Any] | None = None

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.train.inputs.shape[1:])

    @property
    def num_owners(self) -> int | None:
        """The number of natural clients, who are numbered from 0."""
        return None if self.train.owners is None else int(self.train.owners.max()) + 1

    @property
    def has_classes(self) -> bool:
        return self.train.labels.ndim == 1 and not self.train.labels.is_floating_point()

    @property
    def num_strata(self) -> int:
        return self.num_classes if self.has_classes else _QUANTILES

    def strata(self, split: Split) -> np.ndarray:
        """What a partition is skewed by: each sample's class, or its first target's decile."""
        if self.has_classes:
            return split.labels.cpu().numpy()
        trained, asked = (s.labels.reshape(len(s), -1)[:, 0].cpu() for s in (self.train, split))
        bounds = np.quantile(trained.numpy(), np.arange(1, _QUANTILES) / _QUANTILES)
        return np.searchsorted(bounds, asked.numpy())

    def fingerprinted(self) -> "Dataset":
        """With a hash of its values, which doesn't depend on how a file spelt them."""
        names = [list(names or ()) for names in (self.class_names, self.owner_groups)]
        digest = sha256(repr((self.num_classes, names, [*self.mean], [*self.std])).encode())
        for split in (self.train, self.test):
            for values in (split.inputs.cpu().numpy(), split.labels.cpu().numpy(), split.owners):
                if values is not None:
                    digest.update(f"{values.dtype}{values.shape}".encode())
                    digest.update(np.ascontiguousarray(values).data)
        return replace(self, fingerprint=digest.hexdigest()[:12])

    def describe(self) -> dict[str, Any]:
        """What is needed to feed a trained model elsewhere, and to read its outputs."""
        return {
            "input_shape": list(self.input_shape),
            "dtype": str(self.train.inputs.dtype).removeprefix("torch."),
            "preprocessing": self.preprocessing,
            "class_names": self.class_names,
        }

    def with_inputs(self, dtype: torch.dtype) -> "Dataset":
        train, test = (replace(s, inputs=s.inputs.to(dtype)) for s in (self.train, self.test))
        return replace(self, train=train, test=test)

    def to(self, device: torch.device) -> "Dataset":
        return replace(self, train=self.train.to(device), test=self.test.to(device))
