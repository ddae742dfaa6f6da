"""MNIST (LeCun, Cortes, Burges) and Fashion-MNIST (Zalando), in torchvision's layout."""

import gzip
import zlib
from collections.abc import Sequence
from hashlib import sha256
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from byzlab.config.ranges import Finite, Positive, PositiveCount
from byzlab.data.dataset import Dataset, Split, scaling
from byzlab.data.download import download
from byzlab.data.limits import check_fits
from byzlab.errors import InputError

_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_UNSIGNED_BYTES = b"\x00\x00\x08"


def idx_dataset(
    data_dir: Path,
    folder: str,
    url: str,
    sha256s: Sequence[str] | None,
    mean: Finite,
    std: Positive,
    resize: PositiveCount | None = None,
) -> Dataset:
    """Read `data_dir/folder/raw`, gzipped or not, after downloading what is missing from `url`.

    `sha256s` are of the unpacked files, since copies are often recompressed.
    """
    raw = data_dir / folder / "raw"
    checksums: Sequence[str | None] = sha256s or [None] * len(_FILES)
    if len(checksums) != len(_FILES):
        raise InputError(f"dataset.sha256s needs one value for each of {', '.join(_FILES)}")
    paths = [_find_or_download(raw, url, *file) for file in zip(_FILES, checksums, strict=True)]
    arrays = [read_idx(path, checksum) for path, checksum in zip(paths, checksums, strict=True)]
    splits = []
    for images, labels in (arrays[:2], arrays[2:]):
        if images.ndim != 3 or labels.shape != images.shape[:1]:
            raise InputError(f"{raw} has images of {images.shape} but labels of {labels.shape}")
        pixels = torch.from_numpy(images.astype(np.float32)).unsqueeze(1)
        if resize is not None:
            size = 4 * len(images) * resize**2
            check_fits(f"{len(images):,} images of {resize}x{resize}", size, "lower dataset.resize")
            pixels = functional.interpolate(pixels, resize, mode="bilinear", antialias=True)
        inputs = pixels.div_(255).sub_(mean).div_(std)
        splits.append(Split(inputs, torch.from_numpy(labels.astype(np.int64))))
    num_classes = int(max(arrays[1].max(), arrays[3].max())) + 1
    steps = scaling(255, [mean], [std], resize=resize)
    dataset = Dataset(
        splits[0], splits[1], num_classes, (mean,), (std,), files=paths, preprocessing=steps
    )
    return dataset if sha256s else dataset.fingerprinted()


def read_idx(path: Path, checksum: str | None = None) -> np.ndarray:
    def damaged(how: str) -> InputError:
        return InputError(f"{path} {how}: replace it, or delete it to download it again")

    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(4)
            if len(content) < 4 or content[:3] != _UNSIGNED_BYTES:
                raise damaged("is truncated or not an IDX file of bytes")
            header = 4 + 4 * content[3]
            content += file.read(header - 4)
            shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, header, 4)]
            check_fits(f"the values that {path} claims", 4 * prod(shape), "replace it")
            content += file.read(prod(shape) + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(f"is truncated or damaged ({error})") from error
    except OSError as error:
        raise damaged(f"cannot be read ({error.strerror})") from error
    expected = header + prod(shape)
    if len(content) != expected:
        raise damaged(f"is truncated or damaged ({len(content):,} bytes, not {expected:,})")
    if checksum is not None and sha256(content).hexdigest() != checksum:
        raise damaged("differs from the published file (dataset.sha256s=null accepts it)")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def _find_or_download(raw: Path, url: str, name: str, checksum: str | None) -> Path:
    def is_sound(path: Path) -> bool:
        try:
            read_idx(path, checksum)
        except InputError:
            return False
        return True

    unpacked, packed = raw / name, raw / f"{name}.gz"
    if unpacked.is_file():
        return unpacked
    if not packed.exists():
        needed = f"{', '.join(_FILES)}, gzipped (.gz) or not,"
        download(f"{url.rstrip('/')}/{packed.name}", packed, is_sound, needed)
    return packed
