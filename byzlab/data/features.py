"""Encoding a table's columns as inputs, fitted to the training rows only."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from byzlab.data.limits import check_fits
from byzlab.errors import InputError

_MOST_CATEGORIES = 1000
_BLOCK = 1 << 22  # cells at a time, since scikit-learn makes several float64 copies

Step = dict[str, Any]


def encode(
    source: object,
    numbers: Mapping[str, np.ndarray],
    categories: Mapping[str, np.ndarray],
    training: np.ndarray,
    standardize: bool,
) -> tuple[np.ndarray, list[Step]]:
    """Every row's inputs, and each column's encoding, in order.

    Gaps are NaN in `numbers`, and the empty string in `categories`. `training` is row numbers.
    """
    ranked = {name: pd.factorize(texts, sort=True) for name, texts in categories.items()}
    counts = {name: len(pd.unique(ranks[training])) for name, (ranks, _) in ranked.items()}
    rows = len(next(iter({**numbers, **categories}.values())))
    width = len(numbers) + sum(counts.values())
    remedy = "use a part of it"
    if counts:
        widest = max(counts, key=counts.__getitem__)
        remedy = f"list columns such as '{widest}' in dataset.ignore"
        if counts[widest] > _MOST_CATEGORIES:
            raise InputError(
                f"{source}: column '{widest}' has {counts[widest]:,} values, and a categorical "
                f"one may have {_MOST_CATEGORIES:,}: list it in dataset.ignore"
            )
    check_fits(f"{source}, as {rows:,} rows of {width:,} inputs,", 4 * rows * width, remedy)

    inputs, steps = np.zeros((rows, width), np.float32), []
    names, block = list(numbers), max(1, _BLOCK // rows)
    for start in range(0, len(names), block):
        part = names[start : start + block]
        values = np.stack([numbers[name] for name in part], axis=1)
        inputs[:, start : start + len(part)], fitted = _scaled(values, training, standardize)
        steps += [
            {"name": name, "kind": "number", "fill": fill, "mean": mean, "std": std}
            for name, (fill, mean, std) in zip(part, fitted.tolist(), strict=True)
        ]
    start = len(names)
    for name, (ranks, texts) in ranked.items():
        encoder = OneHotEncoder(handle_unknown="ignore").fit(ranks[training, None])
        ones = encoder.transform(ranks[:, None]).tocoo()
        inputs[ones.row, start + ones.col] = 1
        known = texts[encoder.categories_[0]].tolist()
        steps.append({"name": name, "kind": "category", "categories": known})
        start += len(known)
    return inputs, steps


def _scaled(
    values: np.ndarray, training: np.ndarray, standardize: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Filled and scaled; and `[columns, 3]`, each column's fill, mean and deviation."""
    imputer = SimpleImputer(strategy="median").fit(values[training])
    values = imputer.transform(values)
    mean, std = np.zeros(values.shape[1]), np.ones(values.shape[1])
    if standardize:
        scaler = StandardScaler().fit(values[training])
        values, mean, std = scaler.transform(values), scaler.mean_, scaler.scale_
    return values, np.stack([imputer.statistics_, mean, std], axis=1)
