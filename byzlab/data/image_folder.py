"""Image files in a folder for each class."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from byzlab.config.ranges import Finite, Positive, PositiveCount
from byzlab.core.randomness import Keys
from byzlab.data.augmentation import CropAndFlip
from byzlab.data.dataset import Dataset, Split, scaling
from byzlab.data.download import find
from byzlab.data.images import read_image
from byzlab.data.limits import check_fits
from byzlab.data.samples import TestShare, dataset_of
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

_SUFFIXES = (
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)
_TRAINING = ("train", "training")
_TESTING = ("test", "testing", "val", "valid", "validation")  # in order of preference


def image_folder(
    data_dir: Path,
    path: str,
    size: PositiveCount | None = None,
    channels: Literal[1, 3] = 3,
    per_class: PositiveCount | None = None,
    augment: bool = False,
    test_share: TestShare = None,
    numeric_labels: bool = False,
    mean: Finite | Sequence[Finite] | None = None,
    std: Positive | Sequence[Positive] | None = None,
) -> Dataset:
    """`path` holds `train/<class>/` and `test/<class>/`, or else `<class>/`."""
    root = find(path, data_dir)
    given = _given_scaling(mean, std, channels)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder: if it is an archive, unpack it")
    sides, watched = _sides(root), [root]
    listed = [_list(side, per_class, watched) for side in sides]
    files, labels = zip(*(entry for side in listed for entry in side), strict=True)
    rows = dataset_of(
        root,
        np.arange(len(files)),
        np.array(labels, object),
        num_test=len(listed[1]) if len(listed) > 1 else None,
        test_share=test_share,
        numeric_labels=numeric_labels,
    )
    shape = (channels, size, size) if size else read_image(files[0], None, channels)[0].shape
    what = f"{len(files):,} images of {shape[2]}x{shape[1]}"
    check_fits(what, 4 * len(files) * prod(shape), "lower dataset.size or dataset.per_class")
    whites = set()

    def decoded(split: Split) -> Split:
        pixels = np.empty((len(split), *shape), np.float32)
        for row, at in zip(pixels, split.inputs[:, 0].tolist(), strict=True):
            image, white = read_image(files[at], size, channels)
            if image.shape != shape:
                raise InputError(
                    f"{files[at]} is {image.shape[2]}x{image.shape[1]}, but {files[0]} is "
                    f"{shape[2]}x{shape[1]}: set dataset.size"
                )
            np.divide(image, np.float32(white), out=row)
            whites.add(white)
        return replace(split, inputs=torch.from_numpy(pixels))

    train, test = decoded(rows.train), decoded(rows.test)
    white = min(whites)
    if white > 255 and not given:  # A sensor of 10 or 12 bits leaves the file's upper ones empty.
        white = 2 ** max(8, round(65535 * float(train.inputs.max())).bit_length()) - 1
        for split in (train, test):
            split.inputs.mul_(65535 / white)
    centres, spreads = given or _measured_scaling(train.inputs.numpy())
    for split in (train, test):
        split.inputs.sub_(torch.tensor(centres).view(-1, 1, 1))
        split.inputs.div_(torch.tensor(spreads).view(-1, 1, 1))
    if not given:
        rows = rows.fitting("the pixels' mean and deviation", "set dataset.mean and dataset.std")
    black = [-centre / spread for centre, spread in zip(centres, spreads, strict=True)]
    return replace(
        rows,
        train=train,
        test=test,
        mean=centres,
        std=spreads,
        augment=CropAndFlip(black) if augment else None,
        files=[*watched, *files],
        preprocessing=scaling(white, centres, spreads, fit=size),
    ).fingerprinted()


def _given_scaling(mean: Any, std: Any, channels: int) -> list[list[float]] | None:
    if mean is None and std is None:
        return None
    if mean is None or std is None or {np.size(mean), np.size(std)} - {1, channels}:
        raise InputError("set both dataset.mean and dataset.std, to a number or one per channel")
    return [np.broadcast_to(values, channels).astype(float).tolist() for values in (mean, std)]


def _measured_scaling(images: np.ndarray) -> list[list[float]]:
    planes = images.swapaxes(0, 1)
    return [
        [round(float(plane.mean(dtype=float)), 4) for plane in planes],
        [round(float(plane.std(dtype=float)), 4) or 1.0 for plane in planes],
    ]


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.iterdir() if path.is_dir() and _is_visible(path.name))


def _sides(root: Path) -> list[Path]:
    """The folder of the training classes, and that of the test ones if there is one."""
    found = {folder.name.lower(): folder for folder in _folders(root)}
    training, testing = ([found[n] for n in names if n in found] for names in (_TRAINING, _TESTING))
    if not training or not (testing or len(found) == 1 or _folders(training[0])):
        return [root]  # A class may be called train, as in Pascal VOC.
    classes = {folder.name for folder in _folders(training[0])}
    for side in list(testing):  # Tiny ImageNet has test/images/, and Kaggle has loose files.
        if len(names := {folder.name for folder in _folders(side)}) < 2 and not names & classes:
            logger.warning("%s has no folder for each class, so it can't be the test set", side)
            testing.remove(side)
    sides = training[:1] + testing[:1]
    if unused := sorted(folder.name for folder in found.values() if folder not in sides):
        logger.warning("%s: folders left out: %s", root, ", ".join(unused[:12]))
    return sides


def _list(side: Path, per_class: int | None, watched: list[Path]) -> list[tuple[Path, str]]:
    """Each image with its class. Adds the folders that were read to `watched`."""
    entries, others = [], [p for p in side.iterdir() if p.is_file() and _is_image(p.name)]
    watched.append(side)
    for folder in _folders(side):
        images: list[Path] = []
        for parent, inner, names in os.walk(folder, followlinks=True):
            inner[:] = filter(_is_visible, inner)
            watched.append(Path(parent))
            for name in filter(_is_visible, names):
                (images if _is_image(name) else others).append(Path(parent, name))
        if not images:
            raise InputError(f"{folder} has no image file, such as a .jpg or .png")
        entries += [(image, folder.name) for image in _some(sorted(images), per_class)]
    if not entries:
        raise InputError(f"{side} needs a folder of images for each class")
    if others:
        message = "%s: %d files left out, as no images or in no class, such as %s"
        logger.warning(message, side, len(others), min(others))
    return entries


def _is_image(name: str) -> bool:
    return _is_visible(name) and name.lower().endswith(_SUFFIXES)


def _some(images: Sequence[Path], count: int | None) -> list[Path]:
    """A random subset, the same for every seed. Names often follow a source or date."""
    return [images[at] for at in sorted(Keys(0).rng("images").permutation(len(images))[:count])]
