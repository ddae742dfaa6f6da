"""From a user's arrays to a `Dataset`. Every loader of their own data ends here."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from byzlab.data.dataset import Dataset, Split, scaling
from byzlab.data.labels import as_targets, number_classes, number_clients
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

TestShare = Annotated[float, Field(gt=0, lt=1)] | None

_TEST_SHARE = 0.2
_CHANNEL_COUNTS = (1, 3, 4)
_MOST_DIMENSIONS = 8
_FEW_TESTS = 10
_BEYOND_CHANCE = 1e-5


def dataset_of(
    source: object,
    inputs: np.ndarray,
    labels: np.ndarray,
    clients: np.ndarray | None = None,
    num_test: int | None = None,
    test_share: TestShare = None,
    num_classes: int | None = None,
    numeric_labels: bool = False,
    real: type[np.floating] = np.float32,
) -> Dataset:
    """The last `num_test` samples are the test set; if that is None, a share is held out.

    Labels and clients may be numbers or names. `source` names the data in errors.
    """
    if num_test is not None and test_share is not None:
        raise InputError(f"dataset.test_share has no effect, since {source} has a test set")
    if len(labels) == 0:
        raise InputError(f"{source} has no samples")
    if numeric_labels and num_classes is not None:
        raise InputError("dataset.num_classes has no effect, since the labels are read as numbers")
    values = as_inputs(source, inputs, real)
    if numeric_labels:
        labels, names = as_targets(source, labels), None
        classes, count = np.zeros(len(labels), np.int64), labels.shape[1]
    else:
        classes, names = number_classes(source, labels, num_classes)
        labels, count = classes, num_classes or int(classes.max()) + 1
    owners = None if clients is None else number_clients(source, clients)
    if num_test is None:
        is_test = _hold_out(classes, owners, test_share or _TEST_SHARE)
    else:
        is_test = np.arange(len(labels)) >= len(labels) - num_test
    if is_test.all() or not is_test.any():
        raise InputError(f"{source} has too few samples for both a training set and a test set")
    if num_test is not None:
        _refuse_placeholders(source, labels[~is_test], labels[is_test], names)
    _check_test_classes(source, classes[~is_test], classes[is_test], names)
    test_owners = None
    if owners is not None:
        owners, test_owners = _number_owners(owners[~is_test], owners[is_test])
    train, test = (
        Split(torch.from_numpy(values[side]), torch.from_numpy(labels[side]), owned)
        for side, owned in ((~is_test, owners), (is_test, test_owners))
    )
    dataset = Dataset(train, test, count, class_names=names, preprocessing=preprocessing_of(inputs))
    if num_classes is None and not np.isin(classes, classes[is_test]).all():
        remedy = "give the test set a sample of each, or set dataset.num_classes"
        return dataset.fitting("the list of classes", remedy)
    return dataset


def preprocessing_of(inputs: np.ndarray) -> dict[str, Any] | None:
    """A record of what `as_inputs` does."""
    if not is_image_bytes(inputs):
        return None
    return scaling(255, [0.0], [1.0], channels_last=is_channels_last(inputs.shape[1:]))


def is_image_bytes(inputs: np.ndarray) -> bool:
    return inputs.dtype == np.uint8 and inputs.ndim in (3, 4)


def is_channels_last(shape: Sequence[int]) -> bool:
    """Judged by one sample's shape."""
    return len(shape) == 3 and shape[2] in _CHANNEL_COUNTS and shape[0] not in _CHANNEL_COUNTS


def as_inputs(
    source: object, inputs: np.ndarray, real: type[np.floating] = np.float32
) -> np.ndarray:
    """Image bytes become `[channels, height, width]` in [0, 1]; other integers stay integers."""
    if inputs.dtype.kind not in "biuf":
        raise InputError(f"{source} has inputs of type {inputs.dtype}, not numbers")
    if inputs.size == 0:
        raise InputError(f"{source} has samples without any values")
    if inputs.ndim > 1 + _MOST_DIMENSIONS:
        raise InputError(f"{source} has samples of over {_MOST_DIMENSIONS} dimensions")
    if is_image_bytes(inputs):
        if inputs.ndim == 3:
            inputs = inputs[:, None]
        elif is_channels_last(inputs.shape[1:]):
            inputs = inputs.transpose(0, 3, 1, 2)
        return np.divide(inputs, 255, dtype=np.float32, order="C")
    if inputs.ndim == 1:
        inputs = inputs[:, None]
    if inputs.dtype.kind in "iu":
        return inputs
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(inputs, real)
    is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if not is_finite.all():
        raise InputError(f"{source}: sample {is_finite.argmin()} holds NaN or an infinity")
    return values


def _refuse_placeholders(
    source: object, train: np.ndarray, test: np.ndarray, names: Sequence[str] | None
) -> None:
    """A competition's test set has one label throughout, such as -1 or 0, to hide the true ones."""
    train, test = train.reshape(len(train), -1), test.reshape(len(test), -1)
    share = (train == test[0]).all(axis=1).mean()
    if names is None and test.dtype.kind == "f":  # Two equal numbers may be new to training.
        share = max(share, 1 / (len(train) + 1))
    if len(test) > 1 and (test == test[0]).all() and share ** len(test) < _BEYOND_CHANCE:
        label = names[test[0, 0]] if names else f"{test[0, 0]:g}"
        raise InputError(
            f"{source} has the label {label} on all {len(test):,} test samples, so they seem to be "
            "unlabelled: use a labelled test set, or none, to hold out a share of the training set"
        )


def _check_test_classes(
    source: object, train: np.ndarray, test: np.ndarray, names: Sequence[str] | None
) -> None:
    """A test set that spells its labels in another way would score 0%."""
    unseen = test[~np.isin(test, train)]
    if len(unseen) == 0:
        return
    tested, trained = (names[found[0]] if names else str(found[0]) for found in (unseen, train))
    if names and "-1" in (names[at] for at in np.unique(unseen)):
        raise InputError(f"{source} labels some test samples -1, as unlabelled: leave them out")
    if 2 * np.bincount(unseen).max() > len(test) >= _FEW_TESTS:
        raise InputError(
            f"{source} gives most test samples a label that training lacks, such as {tested!r}, "
            "so they seem to be unlabelled: leave them out, or spell it as in training"
        )
    if len(unseen) == len(test) and len(np.unique(unseen)) > 1:
        raise InputError(
            f"{source} has training labels such as {trained!r} and test labels such as "
            f"{tested!r}, with none in common: spell them in one way"
        )
    logger.warning(
        "%s: no training sample has the label of %d of the %d test samples, such as %r",
        *(source, len(unseen), len(test), tested),
    )


def _hold_out(classes: np.ndarray, owners: np.ndarray | None, share: float) -> np.ndarray:
    """Hold out a share of each client's classes, whatever the seed. Each keeps a sample."""
    owners = np.zeros_like(classes) if owners is None else owners
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes, owners))
    is_due = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    is_test = np.zeros(len(order), bool)
    is_test[order] = is_due
    firsts = order[np.unique(owners[order], return_index=True)[1]]
    is_test[firsts[np.bincount(owners, ~is_test) == 0]] = False
    return is_test


def _number_owners(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Number the clients with training samples from 0. All others share the next number."""
    known, owners = np.unique(train, return_inverse=True)
    is_known = np.isin(test, known)
    test_owners = np.where(is_known, np.searchsorted(known, test), len(known))
    return owners, test_owners if is_known.any() else None
