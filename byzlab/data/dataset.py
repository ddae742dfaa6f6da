"""A dataset, held whole as tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from byzlab.data.lazy import LazyRows
from byzlab.data.vocabulary import Vocabulary
from byzlab.errors import InputError

Augment = Callable[[Tensor, np.random.Generator], Tensor]

NO_TOKEN = -100  # the label of a padded position, as torch and Hugging Face have it

_QUANTILES = 10
_LAZY_IMAGES_MEASURED = 2048


def scaling(
    divisor: float, mean: Sequence[float], std: Sequence[float], **more: Any
) -> dict[str, Any]:
    """The `preprocessing` of inputs that are (value / divisor - mean) / std, by channel."""
    return {"kind": "scaling", "divisor": divisor, "mean": [*mean], "std": [*std], **more}


class PixelScale(NamedTuple):
    """By channel, inputs are (pixel - mean) / std, where a pixel is 0 for black and 1 for white."""

    mean: Sequence[float]
    std: Sequence[float]
    is_measured: bool

    def like(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and std, shaped to broadcast over images."""
        mean, std = (images.new_tensor(values).view(-1, 1, 1) for values in self[:2])
        return mean, std


@dataclass(frozen=True, eq=False)
class Split:
    inputs: Tensor  # [samples, ...]
    labels: Tensor  # [samples] classes, int64 from 0; or [samples, targets] numbers
    owners: np.ndarray | None = None  # each sample's natural client, where the data has them

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, samples: np.ndarray) -> "Split":
        index = torch.as_tensor(samples, dtype=torch.long).to(self.labels.device, non_blocking=True)
        owners = None if self.owners is None else self.owners[samples]
        return Split(self.inputs.index_select(0, index), self.labels[index], owners)

    def part(self, samples: np.ndarray) -> "Split":
        """Like `take`, but lazy inputs stay lazy."""
        if not isinstance(self.inputs, LazyRows):
            return self.take(samples)
        return replace(
            replace(self, inputs=self.labels).take(samples), inputs=self.inputs.part(samples)
        )

    def to(self, device: torch.device) -> "Split":
        return Split(self.inputs.to(device), self.labels.to(device), self.owners)


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split
    test: Split
    num_classes: int  # or of targets: a model's output size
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
    target_names: Sequence[str] | None = None  # of the columns of `[samples, targets]` labels
    vocabulary: Vocabulary | None = None  # if the inputs were text
    # Each statistic that preprocessing fitted to the training set, and how to avoid fitting it.
    fitted: Mapping[str, str] = field(default_factory=dict)
    irregular: str | None = None  # why only the loop engine may read its lazy batches

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.train.inputs.shape[1:])

    @property
    def num_owners(self) -> int | None:
        """The number of natural clients, who are numbered from 0."""
        return None if self.train.owners is None else int(self.train.owners.max()) + 1

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.train.inputs, LazyRows)

    @property
    def has_classes(self) -> bool:
        return self.train.labels.ndim == 1 and not self.train.labels.is_floating_point()

    @property
    def has_token_labels(self) -> bool:
        """A label for each position of a sequence."""
        labels = self.train.labels
        return labels.dtype == torch.int64 and labels.shape == self.train.inputs.shape

    @property
    def num_strata(self) -> int:
        if self.train.labels.dtype == torch.bool:
            return self.num_classes + 1
        if self.train.labels.is_floating_point():
            return _QUANTILES
        return self.num_classes if self.has_classes else 1

    @cached_property
    def pixel_scale(self) -> PixelScale:
        """Where the loader can't know it, black and white are the training images' extremes."""
        is_bytes = (self.preprocessing or {}).get("divisor") == 255
        if is_bytes or ([*self.mean], [*self.std]) != ([0], [1]):
            return PixelScale(self.mean, self.std, False)
        images = self.train.inputs
        if self.is_lazy:
            images = images[:: len(images) // _LAZY_IMAGES_MEASURED + 1]
        low, high = images.amin(dim=(0, 2, 3)).double(), images.amax(dim=(0, 2, 3)).double()
        if low.min() >= 0:  # They were scaled as a whole, not normalised by channel.
            if 0.5 <= high.max() <= 1:
                return PixelScale(self.mean, self.std, False)
            low, high = low.new_zeros(1), high.amax(0, keepdim=True)
        span = torch.where(high > low, high - low, 1)
        return PixelScale((-low / span).tolist(), (1 / span).tolist(), True)

    def fitting(self, what: str, remedy: str) -> "Dataset":
        return replace(self, fitted={**self.fitted, what: remedy})

    def strata(self, split: Split) -> np.ndarray:
        """What a partition is skewed by: a sample's class, rarest label or first target's decile.

        Token sequences all fall in one stratum.
        """
        if self.has_classes:
            return split.labels.cpu().numpy()
        if split.labels.dtype == torch.bool:
            rare_first = self.train.labels.sum(dim=0).argsort(stable=True).cpu().numpy()
            has = split.labels.cpu().numpy()[:, rare_first]
            return np.where(has.any(axis=1), rare_first[has.argmax(axis=1)], self.num_classes)
        if not split.labels.is_floating_point():
            return np.zeros(len(split), np.int64)
        trained, asked = (s.labels.reshape(len(s), -1)[:, 0].cpu() for s in (self.train, split))
        bounds = np.quantile(trained.numpy(), np.arange(1, _QUANTILES) / _QUANTILES)
        return np.searchsorted(bounds, asked.numpy())

    def fingerprinted(self) -> "Dataset":
        """A copy with a hash of its values, whatever the file's format."""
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
            "target_names": self.target_names,
        }

    def with_inputs(self, dtype: torch.dtype) -> "Dataset":
        train, test = (replace(s, inputs=s.inputs.to(dtype)) for s in (self.train, self.test))
        return replace(self, train=train, test=test)

    def doubled(self) -> "Dataset":
        """With its real numbers in float64."""
        if self.is_lazy:
            raise InputError("precision=float64 needs the data in memory: set dataset.lazy=false")

        def wide(values: Tensor) -> Tensor:
            return values.double() if values.is_floating_point() else values

        train, test = (
            Split(wide(s.inputs), wide(s.labels), s.owners) for s in (self.train, self.test)
        )
        return replace(self, train=train, test=test)

    def to(self, device: torch.device) -> "Dataset":
        return replace(self, train=self.train.to(device), test=self.test.to(device))
