"""A table's label and client columns."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from byzlab.data.columns import read_names, read_numbers
from byzlab.data.headers import Column
from byzlab.data.numerals import whole_number
from byzlab.data.sheets import Sheet
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

Classes = Mapping[str, Sequence[str | int]]  # each class's name, and the labels that it stands for


def label_columns(given: Column | Sequence[Column], numeric_labels: bool) -> list[Column]:
    columns = [given] if isinstance(given, int | str) else list(given)
    if not columns or (len(columns) > 1 and not numeric_labels):
        raise InputError(
            f"dataset.label_column lists {len(columns)} columns, and a class is in one: "
            "for several, set objective=multilabel or objective=regression"
        )
    return columns


def read_labels(
    sheets: Sequence[Sheet], columns: Sequence[str], numeric_labels: bool, classes: Classes | None
) -> np.ndarray:
    if numeric_labels:
        if classes:
            raise InputError("dataset.classes has no effect, since the labels are read as numbers")
        parts = [[read_numbers(sheet, name, is_label=True) for name in columns] for sheet in sheets]
        return np.concatenate(parts, axis=1).T
    labels = read_names(sheets, columns[0])
    return _merged(labels, classes, sheets[0].path) if classes else labels


def drop_or_refuse_gaps(sheet: Sheet, dropping: Sequence[str], roles: Sequence[str]) -> None:
    """A label or a client can't be filled in."""
    is_dropped = np.zeros(len(sheet.cells), bool)
    for name in dropping:
        is_dropped |= sheet.is_gap(name)
    if is_dropped.all():
        raise InputError(f"dataset.drop_gaps leaves no row of {sheet.path}")
    if is_dropped.any():
        counts = f"{is_dropped.sum():,} of {len(is_dropped):,}"
        logger.info("%s: dataset.drop_gaps left out %s rows", sheet.path, counts)
        sheet.cells = sheet.cells[~is_dropped]
    for name in roles:
        if (is_gap := sheet.is_gap(name)).any():
            advice = (
                f"fill it, or drop such rows ({is_gap.sum():,}) with dataset.drop_gaps=[{name}]"
            )
            if sheet.cells[name].iloc[is_gap.argmax()]:
                advice += "; if it is a name, leave it out of dataset.gaps"
            raise sheet.error(name, is_gap, f", a gap: {advice}")


def _merged(labels: np.ndarray, classes: Classes, source: object) -> np.ndarray:
    class_of: dict[str, str] = {}
    for name, members in classes.items():
        for member in map(str, members):
            if class_of.setdefault(whole_number(member), name) != name:
                raise InputError(f"dataset.classes lists the label {member!r} twice")
    ranks, found = pd.factorize(labels)
    found = list(map(whole_number, found))
    if unlisted := sorted(set(found) - set(class_of)):
        raise InputError(f"{source} has the label {unlisted[0]!r}, which dataset.classes lacks")
    return np.array([class_of[label] for label in found], object)[ranks]
