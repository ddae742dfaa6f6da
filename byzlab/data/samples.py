"""From a user's arrays to a `Dataset`. Every loader of their own data ends here."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from byzlab.data.dataset import Dataset, Split
from byzlab.errors import InputError

TestShare = Annotated[float, Field(gt=0, lt=1)] | None

_TEST_SHARE = 0.2
_CHANNEL_COUNTS = (1, 3, 4)


def dataset_of(
    source: object,
    inputs: np.ndarray,
    labels: np.ndarray,
    clients: np.ndarray | None = None,
    num_test: int | None = None,
    test_share: TestShare = None,
    num_classes: int | None = None,
    numeric_labels: bool = False,
) -> Dataset:
    """The last `num_test` samples are the test set; if that is None, a share is held out.

    Labels and clients may be numbers or names. `source` names the data in errors.
    """
    if num_test is not None and test_share is not None:
        raise InputError(f"dataset.test_share has no effect, since {source} has a test set")
    if len(labels) == 0:
        raise InputError(f"{source} has no samples")
    values = _as_inputs(source, inputs)
    if numeric_labels:
        labels, names = _as_targets(source, labels), None
        classes, count = np.zeros(len(labels), np.int64), labels.shape[1]
    else:
        classes, names = _number_classes(source, labels, num_classes)
        labels, count = classes, num_classes or int(classes.max()) + 1
    owners = None if clients is None else _number(clients)[0]
    if num_test is None:
        is_test = _hold_out(classes, owners, test_share or _TEST_SHARE)
    else:
        is_test = np.arange(len(labels)) >= len(labels) - num_test
    if is_test.all() or not is_test.any():
        raise InputError(f"{source} has too few samples for both a training set and a test set")
    test_owners = None
    if owners is not None:
        owners, test_owners = _number_owners(owners[~is_test], owners[is_test])
    train, test = (
        Split(torch.from_numpy(values[side]), torch.from_numpy(labels[side]), owned)
        for side, owned in ((~is_test, owners), (is_test, test_owners))
    )
    return Dataset(train, test, count, class_names=names)


def is_image_bytes(inputs: np.ndarray) -> bool:
    return inputs.dtype == np.uint8 and inputs.ndim in (3, 4)


def _as_inputs(source: object, inputs: np.ndarray) -> np.ndarray:
    """Image bytes become `[channels, height, width]` in [0, 1]; other integers stay integers."""
    if inputs.dtype.kind not in "biuf":
        raise InputError(f"{source} has inputs of type {inputs.dtype}, not numbers")
    if inputs.size == 0:
        raise InputError(f"{source} has samples without any values")
    if is_image_bytes(inputs):
        if inputs.ndim == 3:
            inputs = inputs[:, None]
        elif inputs.shape[3] in _CHANNEL_COUNTS and inputs.shape[1] not in _CHANNEL_COUNTS:
            inputs = inputs.transpose(0, 3, 1, 2)
        return np.divide(inputs, 255, dtype=np.float32, order="C")
    if inputs.ndim == 1:
        inputs = inputs[:, None]
    if inputs.dtype.kind in "iu":
        return inputs
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(inputs, np.float32)
    is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if not is_finite.all():
        raise InputError(f"{source}: sample {is_finite.argmin()} holds NaN or an infinity")
    return values


def _as_targets(source: object, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "biuf":
        raise InputError(f"{source} has labels such as {str(labels.flat[0])!r}, not numbers")
    targets = labels.astype(np.float64).reshape(len(labels), -1)
    if not (is_finite := np.isfinite(targets).all(axis=1)).all():
        raise InputError(f"{source}: the label of sample {is_finite.argmin()} is not finite")
    return targets


def _number_classes(
    source: object, labels: np.ndarray, num_classes: int | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Whole numbers from 0 are class numbers already. Other labels are numbered in order."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{source} needs one label a sample, not {list(labels.shape[1:])}")
    classes, distinct = _number(labels)
    if len(distinct) < 2:
        raise InputError(f"{source} has the one label {distinct[0]}, and needs two or more")
    if distinct.dtype.kind == "U":
        if num_classes is not None:
            raise InputError(f"dataset.num_classes is for numbers, and {source} has text labels")
        return classes, distinct.tolist()
    is_whole = np.isfinite(distinct) & (distinct == np.round(distinct))
    if not is_whole.all():
        raise InputError(
            f"{source} has the label {distinct[~is_whole][0]}, which is not a class: "
            "to predict a number, set objective=regression"
        )
    if num_classes is not None and not 0 <= distinct[0] <= distinct[-1] < num_classes:
        raise InputError(f"{source} has labels outside 0 to {num_classes - 1} (num_classes)")
    if num_classes is not None or (distinct[0] == 0 and distinct[-1] < len(labels)):
        return distinct.astype(np.int64)[classes], None
    return classes, [str(int(label)) for label in distinct]


def _number(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's rank among the distinct ones, and those. Text that is all numbers is numbers."""
    if values.dtype.kind not in "iuf":
        values = values.astype(np.int64 if values.dtype.kind == "b" else str)
    distinct, ranks = np.unique(values, return_inverse=True)
    if distinct.dtype.kind == "U" and all(map(_is_number, distinct.tolist())):
        distinct, reranks = np.unique(distinct.astype(float), return_inverse=True)
        ranks = reranks[ranks]
    return ranks, distinct


def _is_number(text: str) -> bool:
    # Longer ones are identifiers, which a float would round into one another.
    return len(text) <= 15 and text.removeprefix("-").replace(".", "", 1).isdecimal()


def _hold_out(classes: np.ndarray, owners: np.ndarray | None, share: float) -> np.ndarray:
    """That share of each class of each client, whatever the seed. Each client keeps a sample."""
    owners = np.zeros_like(classes) if owners is None else owners
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes, owners))
    is_due = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    is_test = np.zeros(len(order), bool)
    is_test[order] = is_due
    firsts = order[np.unique(owners[order], return_index=True)[1]]
    is_test[firsts[np.bincount(owners, ~is_test) == 0]] = False
    return is_test


def _number_owners(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Those with training samples count from 0. Other test samples go to one owner after them."""
    known, owners = np.unique(train, return_inverse=True)
    is_known = np.isin(test, known)
    test_owners = np.where(is_known, np.searchsorted(known, test), len(known))
    return owners, test_owners if is_known.any() else None
