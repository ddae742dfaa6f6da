"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), from the Python files that torchvision uses."""

import pickle
import tarfile
import zlib
from dataclasses import dataclass
from hashlib import md5, sha256
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from byzlab.config.ranges import Finite, Positive
from byzlab.data.augmentation import CropAndFlip
from byzlab.data.dataset import Dataset, Split, scaling
from byzlab.data.download import download
from byzlab.errors import InputError


@dataclass(frozen=True)
class _Edition:
    folder: str
    files: tuple[str, ...]  # the training batches, the test batch, then the classes' names
    labels: str
    names: str


_EDITIONS = {
    10: _Edition(
        "cifar-10-batches-py",
        (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta"),
        "labels",
        "label_names",
    ),
    100: _Edition("cifar-100-python", ("train", "test", "meta"), "fine_labels", "fine_label_names"),
}


def cifar_dataset(
    data_dir: Path,
    classes: Literal[10, 100],
    url: str,
    archive_md5: str,
    mean: tuple[Finite, Finite, Finite],
    std: tuple[Positive, Positive, Positive],
    augment: bool = True,
) -> Dataset:
    """Read the unpacked folder in `data_dir`, or else its archive, which is downloaded once."""
    edition = _EDITIONS[classes]
    source, archive = data_dir / edition.folder, data_dir / f"cifar-{classes}-python.tar.gz"
    if not source.is_dir():
        source = archive
        if not archive.exists():
            needed = f"{archive.name} or its unpacked folder {edition.folder}"
            download(url, archive, lambda path: _md5(path) == archive_md5, needed)
    contents, digest = _read(source, edition), sha256()
    pixels, labels = [], []
    try:
        for name in edition.files[:-1]:
            batch = _ArrayUnpickler(BytesIO(contents.pop(name)), encoding="latin1").load()
            labels.append(np.array(batch[edition.labels], np.int64))
            pixels.append(batch["data"].reshape(len(labels[-1]), 3, 32, 32))
            if not 0 <= labels[-1].min() <= labels[-1].max() < classes:
                raise ValueError(f"it has labels outside 0 to {classes - 1}")
            digest.update(pixels[-1].tobytes() + labels[-1].tobytes())
        name = edition.files[-1]
        names = _ArrayUnpickler(BytesIO(contents[name]), encoding="latin1").load()[edition.names]
    except Exception as error:  # A damaged pickle can fail in almost any way.
        raise _damaged(source, f"{name}: {error}") from error

    def split(part: slice) -> Split:
        inputs = torch.from_numpy(np.concatenate(pixels[part], dtype=np.float32)).div_(255)
        inputs.sub_(torch.tensor(mean).view(3, 1, 1)).div_(torch.tensor(std).view(3, 1, 1))
        return Split(inputs, torch.from_numpy(np.concatenate(labels[part])))

    black = [-centre / spread for centre, spread in zip(mean, std, strict=True)]
    return Dataset(
        split(slice(-1)),
        split(slice(-1, None)),
        classes,
        mean,
        std,
        CropAndFlip(black) if augment else None,
        names,
        fingerprint=digest.hexdigest()[:12],
        files=[source, *(source / name for name in edition.files)],
        preprocessing=scaling(255, mean, std),
    )


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and plain values. A file that names other code is refused."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # as NumPy 1 called it
        if f"{module}.{name}" not in _HARMLESS:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which data has no need of")
        return super().find_class(module, name)


_HARMLESS = (
    "numpy._core.multiarray._reconstruct",
    "numpy.ndarray",
    "numpy.dtype",
    "_codecs.encode",
)


def _read(source: Path, edition: _Edition) -> dict[str, bytes]:
    try:
        if source.is_dir():
            return {name: (source / name).read_bytes() for name in edition.files}
        with tarfile.open(source, "r|gz") as archive:
            members = ((Path(m.name).name, archive.extractfile(m)) for m in archive if m.isfile())
            return {name: file.read() for name, file in members if file and name in edition.files}
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise _damaged(source, str(error)) from error


def _damaged(source: Path, how: str) -> InputError:
    advice = "replace it, or delete it to download it again"
    return InputError(f"{source} is truncated or damaged ({how}): {advice}")


def _md5(path: Path) -> str:
    return md5(path.read_bytes(), usedforsecurity=False).hexdigest()
