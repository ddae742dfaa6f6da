"""Folders of JSON files in LEAF's format, whose users are natural clients.

Caldas et al., "LEAF: A Benchmark for Federated Settings", arXiv:1812.01097.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from byzlab.config.ranges import Finite, Positive, PositiveCount
from byzlab.data.dataset import Dataset, scaling
from byzlab.data.download import find
from byzlab.data.limits import check_fits
from byzlab.data.samples import dataset_of
from byzlab.errors import InputError


@dataclass(frozen=True)
class _User:
    name: str
    group: str | None
    inputs: np.ndarray  # float32, or the code points of text
    labels: np.ndarray


def leaf_dataset(
    data_dir: Path,
    path: str,
    shape: Sequence[PositiveCount] | None = None,
    num_classes: PositiveCount | None = None,
    mean: Finite = 0.0,
    std: Positive = 1.0,
) -> Dataset:
    """Samples are lists of numbers, or texts of one length labelled with the next character."""
    folders = [find(path, data_dir) / side for side in ("train", "test")]
    files = [sorted(folder.glob("[!.]*.json")) for folder in folders]
    train, test = map(_read_side, folders, files)
    users, source = train + test, folders[0].parent
    if len({(user.inputs.shape[1:], user.inputs.dtype.kind) for user in users}) > 1:
        raise InputError(f"{source} has users whose samples differ in length or kind")
    inputs = np.concatenate([user.inputs for user in users])
    labels = np.concatenate([user.labels for user in users])

    alphabet = None
    if inputs.dtype.kind == "u":
        if (shape, num_classes, mean, std) != (None, None, 0, 1):
            raise InputError(f"{source} is text: leave shape, num_classes, mean and std unset")
        inputs, labels, alphabet = _number_characters(inputs, labels)
        num_classes = len(alphabet)
    else:
        inputs -= mean
        inputs /= std
        if shape is not None and prod(shape) != inputs[0].size:
            raise InputError(f"{source} has samples of {inputs[0].size} values, not {list(shape)}")
        inputs = inputs.reshape(-1, *(shape or inputs.shape[1:]))

    ranks = {name: rank for rank, name in enumerate(sorted({user.name for user in users}))}
    clients = np.repeat([ranks[user.name] for user in users], [len(u.labels) for u in users])
    num_test = sum(len(user.labels) for user in test)
    dataset = dataset_of(source, inputs, labels, clients, num_test, num_classes=num_classes)
    if alphabet and len(np.union1d(dataset.test.inputs, dataset.test.labels)) < len(alphabet):
        dataset = dataset.fitting("the alphabet", "give the test set each character")
    return replace(
        dataset,
        mean=(mean,),
        std=(std,),
        class_names=alphabet or dataset.class_names,
        owner_groups=[user.group for user in train],
        files=[*folders, *files[0], *files[1]],
        preprocessing={"kind": "characters", "alphabet": alphabet}
        if alphabet
        else scaling(1, [mean], [std]),
    ).fingerprinted()


def _read_side(folder: Path, files: Sequence[Path]) -> list[_User]:
    """The users that have samples, in order of name."""
    users: dict[str, _User] = {}
    for file in files:
        if file.is_file():
            check_fits(str(file), file.stat().st_size, "divide its users among several files")
        for user in _read_file(file):
            if user.name in users:
                raise InputError(f"{file}: user {user.name} appears twice in {folder}")
            users[user.name] = user
    if not users:
        raise InputError(f"{folder} has no samples: put LEAF's {folder.name}/*.json files there")
    return [users[name] for name in sorted(users)]


def _read_file(file: Path) -> list[_User]:
    try:
        content = json.loads(file.read_bytes())
    except RecursionError as error:
        raise InputError(f"{file} is not in LEAF's format: it is nested too deeply") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{file} is truncated or not JSON: {error}") from error
    try:
        names = [str(name) for name in content["users"]]
        groups = content.get("hierarchies") or [None] * len(names)
        samples = [content["user_data"][name] for name in names]
        return [
            _read_user(name, group, own["x"], own["y"])
            for name, group, own in zip(names, groups, samples, strict=True)
            if own["x"] or own["y"]
        ]
    except KeyError as error:
        raise InputError(f"{file} is not in LEAF's format: it lacks the key {error}") from error
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{file} is not in LEAF's format: {error}") from error


def _read_user(name: str, group: object, x: Any, y: Any) -> _User:
    if len(x) != len(y):
        raise ValueError(f"user {name} has {len(x)} samples and {len(y)} labels")
    if not all(isinstance(label, str | int | float) for label in y):
        raise ValueError(f"user {name} has a label that is neither a number nor text")
    group = None if group is None else str(group)
    if all(isinstance(sample, str) for sample in x):
        if len(set(map(len, x))) > 1 or not all(isinstance(c, str) and len(c) == 1 for c in y):
            raise ValueError(f"user {name}'s texts must have one length and one-character labels")
        inputs, labels = (np.array(text).view(np.uint32) for text in (x, y))
        narrowest = np.min_scalar_type(inputs.max())
        return _User(name, group, inputs.reshape(len(x), -1).astype(narrowest), labels)
    try:
        inputs = np.array(x, np.float32)
    except ValueError as error:
        raise ValueError(f"user {name}'s samples must be equally long lists of numbers") from error
    if not np.isfinite(inputs).all():
        raise ValueError(f"user {name} has a value that is null or not finite")
    return _User(name, group, inputs, np.array(y))


def _number_characters(
    inputs: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Number the characters that occur, in the narrowest type: the full corpus is large."""
    occurs = np.zeros(max(int(inputs.max()), int(labels.max())) + 1, bool)
    occurs[inputs] = occurs[labels] = True
    alphabet = [chr(point) for point in np.flatnonzero(occurs)]
    numbers = (occurs.cumsum() - 1).astype(np.uint8 if len(alphabet) <= 256 else np.int32)
    return numbers[inputs], numbers[labels], alphabet
