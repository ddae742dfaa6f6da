"""Numbering the labels and clients in a user's data."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from byzlab.data.limits import check_fits
from byzlab.data.numerals import whole_number
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

GAPS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?")

_FEW = 10  # Up to this many labels are classes, however they are spread.
_MANY = 20
# Longer whole numbers are identifiers, which a float would round into one another.
_NUMBER = re.compile(r"[-+]?(\d{1,15}|\d{1,15}\.\d*|\.\d+|\d(\.\d+)?[eE][-+]\d\d)")
_REGRESSION = "to predict a number, set objective=regression"


def as_targets(source: object, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "biuf":
        raise InputError(f"{source} has labels such as {str(labels.flat[0])!r}, not numbers")
    targets = labels.astype(np.float64).reshape(len(labels), -1)
    if not (is_finite := np.isfinite(targets).all(axis=1)).all():
        raise InputError(f"{source}: the label of sample {is_finite.argmin()} is not finite")
    return targets


def number_classes(
    source: object, labels: np.ndarray, num_classes: int | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    """Whole numbers that count from 0 are class numbers already. Others are numbered in order."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{source} needs one label a sample, not {list(labels.shape[1:])}")
    classes, distinct = _ranked(labels)
    if _are_numbers(distinct):
        distinct, merged = np.unique(distinct.astype(float), return_inverse=True)
        classes = merged[classes]
    if len(distinct) < 2:
        raise InputError(f"{source} has the one label {distinct[0]}, and needs two or more")
    counts = np.bincount(classes)
    if distinct.dtype.kind == "O":
        if num_classes is not None:
            raise InputError(f"dataset.num_classes is for numbers, and {source} has text labels")
        if len(counts) > max(_FEW, len(labels) / 2):
            raise InputError(f"{_spread(source, counts)}, too many for classes: {_REGRESSION}")
        _check_strays(source, distinct, counts)
    else:
        _check_whole(source, distinct, num_classes)
        if num_classes is None:
            _check_not_a_quantity(source, distinct, counts)
    count = num_classes or len(counts)
    check_fits(f"the confusion matrix of {source}'s {count:,} classes", 8 * count**2, "use fewer")
    if distinct.dtype.kind == "O":
        return classes, distinct.tolist()
    if num_classes is not None or _are_class_numbers(source, distinct, counts):
        return distinct.astype(np.int64)[classes], None
    return classes, [str(int(label)) for label in distinct]


def number_clients(source: object, clients: np.ndarray) -> np.ndarray:
    """In order of number or name. 1 and 1.0 are one client; 1.1 and 1.10, or 7 and 007, two."""
    owners, distinct = _ranked(clients)
    if distinct.dtype.kind == "f" and np.isnan(distinct).any():
        raise InputError(f"{source}: the client of sample {np.isnan(clients).argmax()} is NaN")
    if not _are_numbers(distinct):
        return owners
    keys = [(float(name), whole_number(name)) for name in distinct]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return np.array([ranks[key] for key in keys])[owners]


def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's rank among the distinct ones, and those: numbers, or Python strings."""
    if values.dtype.kind in "biuf":
        numbers = values.astype(np.int64) if values.dtype.kind == "b" else values
        distinct, ranks = np.unique(numbers, return_inverse=True)
        return ranks, distinct
    texts = list(map(str, (values if values.dtype.kind == "O" else values.astype(str)).tolist()))
    rank_of = {text: rank for rank, text in enumerate(sorted(set(texts)))}
    return np.array([rank_of[text] for text in texts]), np.array(list(rank_of), object)


def _are_numbers(distinct: np.ndarray) -> bool:
    return distinct.dtype.kind == "O" and all(map(_NUMBER.fullmatch, distinct))


def _check_whole(source: object, distinct: np.ndarray, num_classes: int | None) -> None:
    if not np.isfinite(distinct).all():
        raise InputError(f"{source} has a label that is NaN or infinite: leave its sample out")
    if not (is_whole := distinct == np.round(distinct)).all():
        label = distinct[~is_whole][0]
        raise InputError(f"{source} has the label {label}, which is not a class: {_REGRESSION}")
    if num_classes is not None and not 0 <= distinct[0] <= distinct[-1] < num_classes:
        raise InputError(f"{source} has labels outside 0 to {num_classes - 1} (num_classes)")


def _check_strays(source: object, names: np.ndarray, counts: np.ndarray) -> None:
    """A spreadsheet's error, a row of units or a typo would be a class of its own."""
    is_word = np.array([not _NUMBER.fullmatch(name) for name in names])
    if counts[is_word].max() <= 2 and counts[is_word].sum() * _MANY <= counts.sum():
        stray = names[is_word][0][:40]
        raise InputError(f"{source} has numbers for labels, but also {stray!r}: correct it")
    if counts.min() == 1 and counts.sum() > _FEW * (len(counts) - 1):
        message = "%s: only one sample has the label %r, which is read as a class"
        logger.warning(message, source, names[counts.argmin()][:40])


def _check_not_a_quantity(source: object, distinct: np.ndarray, counts: np.ndarray) -> None:
    """Prices and counts are integers too, but they skip values, and many are rare."""
    is_numbering = distinct[0] in (0, 1) and _is_dense(distinct, 0.9)
    is_rare = np.mean(counts <= 2) >= 0.25 and not is_numbering
    if len(counts) > _FEW and (is_rare or counts.mean() < 2):
        raise InputError(
            f"{_spread(source, counts)}, like a quantity: {_REGRESSION}; "
            "if they are class numbers, set dataset.num_classes"
        )
    if len(counts) > _MANY and not is_numbering:
        logger.warning("%s, each read as a class: %s", _spread(source, counts), _REGRESSION)


def _are_class_numbers(source: object, distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Some classes may be absent, as in a subset of the ten digits, but 0, 1 and 99 are three."""
    if distinct[0] != 0 or distinct[-1] >= counts.sum():
        return False
    if _is_dense(distinct, 0.5) or (distinct[-1] < _FEW and counts[-1] > 1):
        return True
    logger.warning(
        "%s has %d labels from 0 to %d, read as %d classes; the last has %d of the samples. "
        "If it means missing, drop those; if they are class numbers, set dataset.num_classes",
        *(source, len(counts), distinct[-1], len(counts), counts[-1]),
    )
    return False


def _is_dense(distinct: np.ndarray, share: float) -> bool:
    return len(distinct) >= share * (float(distinct[-1]) - float(distinct[0]) + 1)


def _spread(source: object, counts: np.ndarray) -> str:
    return f"{source} has {len(counts):,} different labels in {counts.sum():,} samples"
