"""A CSV file with a label column, an optional client column, and features."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from byzlab.data.dataset import Dataset
from byzlab.data.download import find
from byzlab.data.samples import TestShare, dataset_of
from byzlab.data.sheets import UNNAMED, Sheet, column_key, read_sheet
from byzlab.errors import InputError, unknown

_MOST_CATEGORIES = 1000


def csv_dataset(
    data_dir: Path,
    path: str,
    label_column: str = "label",
    client_column: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    test_path: str | None = None,
    test_share: TestShare = None,
    standardize: bool = True,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
    numeric_labels: bool = False,
) -> Dataset:
    """Every column that is not named here is a number. Columns' names match in any letter case."""
    label, client = column_key(label_column), client_column and column_key(client_column)
    categorical, ignore = (list(map(column_key, names)) for names in (categorical, ignore))
    named = [label, *([client] if client else []), *categorical, *ignore]
    if len(set(named)) < len(named):
        raise InputError(
            f"the dataset's settings name column '{max(named, key=named.count)}' twice"
        )
    files = [find(name, data_dir) for name in (path, test_path) if name is not None]
    sheets = [read_sheet(file, label, named, encoding, decimal) for file in files]
    features = _features(sheets, named, ignore)

    columns = [np.concatenate([sheet.numbers(name) for sheet in sheets]) for name in features]
    for name in categorical:
        values, ranks = np.unique(_names(sheets, name), return_inverse=True)
        if len(values) > _MOST_CATEGORIES:
            raise InputError(
                f"column '{name}' has {len(values)} values, and a categorical one may have "
                f"{_MOST_CATEGORIES}: list it in dataset.ignore"
            )
        columns += [ranks == rank for rank in range(len(values))]
    if not columns:
        raise InputError(f"{files[0]} has no feature columns")
    dataset = dataset_of(
        files[0],
        np.stack(columns, axis=1, dtype=np.float32),
        np.concatenate([s.numbers(label) for s in sheets])
        if numeric_labels
        else _names(sheets, label),
        _names(sheets, client) if client else None,
        None if test_path is None else len(sheets[1].cells),
        test_share,
        numeric_labels=numeric_labels,
    )
    if standardize:
        _standardize(dataset, len(features))
    return replace(dataset, files=files).fingerprinted()


def _features(sheets: Sequence[Sheet], named: Sequence[str], ignore: Sequence[str]) -> list[str]:
    """The numeric columns, once every sheet is known to have what it needs."""
    features = [name for name in sheets[0].cells if name not in named]
    for sheet in sheets:
        if sheet.cells.empty:
            raise InputError(f"{sheet.path} has no rows below its header")
        for name in (*named, *features):
            if name not in sheet.cells and (sheet is sheets[0] or name not in ignore):
                raise InputError(f"{sheet.path}: {unknown('column', name, sheet.cells.columns)}")
    for name in features:
        if name.startswith(UNNAMED):  # Often row numbers, which give away sorted labels.
            raise InputError(
                f"{sheets[0].path} has a column without a name: name it, "
                f"or set dataset.ignore=[{name}]"
            )
    return features


def _names(sheets: Sequence[Sheet], column: str) -> np.ndarray:
    """Labels, clients or categories. Two that look like spellings of one word are refused."""
    texts = np.concatenate([sheet.texts(column) for sheet in sheets])
    spellings: dict[str, str] = {}
    for text in np.unique(texts).tolist():
        key = column_key(text).removesuffix(".") if len(text) > 1 else text  # a and A may differ
        if (other := spellings.setdefault(key, text)) != text:
            raise InputError(
                f"{sheets[0].path}: column '{column}' has both {other!r} and {text!r}: "
                "use one spelling, or names that differ more"
            )
    return texts


def _standardize(dataset: Dataset, count: int) -> None:
    """Centre and scale the first `count` columns in place, by the training set's statistics."""
    training = dataset.train.inputs[:, :count].numpy()
    mean, std = training.mean(axis=0, dtype=float), training.std(axis=0, dtype=float)
    for split in (dataset.train, dataset.test):
        scaled = (split.inputs[:, :count].numpy() - mean) / np.where(std > 0, std, 1)
        split.inputs[:, :count] = torch.from_numpy(scaled)
