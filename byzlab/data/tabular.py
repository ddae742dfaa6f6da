"""A table with a label column, an optional client column, and features."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch

from byzlab.config.ranges import PositiveCount
from byzlab.data.columns import Kind, is_named_as_identifier, kind_of, read_names, read_numbers
from byzlab.data.dataset import Dataset
from byzlab.data.download import find
from byzlab.data.features import Step, encode
from byzlab.data.formats import open_table
from byzlab.data.headers import Column
from byzlab.data.labels import GAPS
from byzlab.data.roles import Classes, drop_or_refuse_gaps, label_columns, read_labels
from byzlab.data.samples import TestShare, dataset_of
from byzlab.data.sheets import Dialect, Sheet
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

_LISTED = 12  # columns in a message


def csv_dataset(
    data_dir: Path,
    path: str,
    label_column: Column | Sequence[Column] = "label",
    client_column: Column | None = None,
    categorical: Sequence[Column] = (),
    ignore: Sequence[Column] = (),
    test_path: str | None = None,
    test_share: TestShare = None,
    standardize: bool = True,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
    header: bool = True,
    numeric: Sequence[Column] = (),
    gaps: Sequence[str | int | float] = GAPS,
    drop_gaps: Sequence[Column] = (),
    num_classes: PositiveCount | None = None,
    numeric_labels: bool = False,
    classes: Classes | None = None,
    sheet: str | None = None,
) -> Dataset:
    """The type of any column that is not named here is inferred from its cells."""
    files = [find(name, data_dir) for name in (path, test_path) if name is not None]
    dialect = Dialect(encoding, decimal, header, sorted({"", *map(str, gaps)}), sheet)
    labelling = label_columns(label_column, numeric_labels)
    first = open_table(files[0], labelling[0], dialect)
    labels = list(map(first.key, labelling))
    targets = labels if numeric_labels else []
    client = None if client_column in (None, "") else first.key(client_column or 0)
    roles = labels if client is None else [*labels, client]
    listed, ignored, numerics, required = (
        list(map(first.key, columns)) for columns in (categorical, ignore, numeric, drop_gaps)
    )
    twice, count = Counter([*roles, *listed, *ignored, *numerics]).most_common(1)[0]
    if count > 1:
        raise InputError(f"the dataset's settings name column '{twice}' twice")
    for copy in {c for label in labels for c in first.namesakes(label)} - {*labels, *ignored}:
        if any(first.cells[copy].equals(first.cells[label]) for label in labels):
            place = list(first.cells).index(copy)
            raise InputError(f"{files[0]} has its label column twice: set dataset.ignore=[{place}]")

    first.settle([*roles, *listed], ignored, targets)
    kinds = _kinds(first, [*roles, *ignored], listed, numerics)
    numbered, named = ([n for n in kinds if kinds[n] == kind] for kind in ("number", "category"))
    sheets = [first]
    if test_path is not None:
        sheets.append(
            open_table(files[1], labelling[0] if first.namesakes(labels[0]) else labels[0], dialect)
        )
        _check_same_columns(first, sheets[1], [*roles, *numbered, *named, *required])
        unused = set(sheets[1].cells) - {*roles, *numbered, *named}
        sheets[1].settle([*roles, *named], unused, targets)
    for own in sheets:
        drop_or_refuse_gaps(own, required, roles)

    # The rows are divided first, so that only the training ones shape the inputs.
    rows = dataset_of(
        files[0],
        np.arange(sum(len(own.cells) for own in sheets)),
        read_labels(sheets, labels, numeric_labels, classes),
        None if client is None else read_names(sheets, client, are_clients=True),
        None if test_path is None else len(sheets[1].cells),
        test_share,
        num_classes,
        numeric_labels,
    )
    training, testing = (split.inputs[:, 0].numpy() for split in (rows.train, rows.test))
    numbers = {name: np.concatenate([read_numbers(s, name) for s in sheets]) for name in numbered}
    for name in numbered:
        if np.isnan(numbers[name][training]).all():
            kinds[name] = "empty"
            del numbers[name]
    categories = {name: read_names(sheets, name) for name in named}
    _report_left_out(first, kinds)
    if not numbers and not categories:
        raise InputError(f"{files[0]} has no feature columns")
    inputs, steps = encode(files[0], numbers, categories, training, standardize)
    _report_inputs(files[0], {**numbers, **categories}, steps, listed)

    if standardize and numbers:
        rows = rows.fitting("the columns' means and deviations", "set dataset.standardize=false")
    if any(np.isnan(values).any() for values in numbers.values()):
        rows = rows.fitting("the medians that fill gaps", "fill them, or set dataset.drop_gaps")
    headings = first.header.headings
    for name, kind in kinds.items():
        is_open = name not in (*listed, *numerics) and is_named_as_identifier(headings[name])
        if is_open or kind in ("identifier", "empty"):
            advice = "list it in dataset.ignore, dataset.numeric or dataset.categorical"
            rows = rows.fitting(f"whether '{name}' is left out", advice)
    for name, texts in categories.items():
        if set(texts[training]) != set(texts[testing]):
            advice = "give the test set a row of each, or set dataset.ignore"
            rows = rows.fitting(f"the categories of '{name}'", advice)
    written = {key: headings[key] if first.dialect.has_header else int(key) for key in headings}
    return replace(
        rows,
        train=replace(rows.train, inputs=torch.from_numpy(inputs[training])),
        test=replace(rows.test, inputs=torch.from_numpy(inputs[testing])),
        files=files,
        target_names=[headings[name] for name in targets] or None,
        preprocessing={
            "kind": "table",
            "gaps": list(dialect.gaps),
            "columns": [{**step, "name": written[step["name"]]} for step in steps],
        },
    ).fingerprinted()


def _kinds(
    sheet: Sheet, unused: Sequence[str], categorical: Sequence[str], numeric: Sequence[str]
) -> dict[str, Kind]:
    """Each feature's type: listed categories first, then the rest in file order."""
    kinds: dict[str, Kind] = dict.fromkeys(categorical, "category")
    for name in sheet.cells:
        if name not in unused and name not in kinds and not sheet.is_spare(name):
            kinds[name] = "number" if name in numeric else kind_of(sheet, name)
    return kinds


def _check_same_columns(first: Sheet, test: Sheet, needed: Sequence[str]) -> None:
    if first.dialect.has_header:
        for name in needed:
            test.key(name)
    elif first.key(-1) != test.key(-1):
        widths = [int(sheet.key(-1)) + 1 for sheet in (test, first)]
        raise InputError(f"{test.path} has {widths[0]} columns, but {first.path} has {widths[1]}")


def _report_left_out(sheet: Sheet, kinds: Mapping[str, Kind]) -> None:
    for kind, why in (
        ("identifier", "as identifiers (dataset.numeric or dataset.categorical keeps one)"),
        ("empty", "having no value in any training row"),
    ):
        if names := [f"'{name}'" for name in kinds if kinds[name] == kind]:
            logger.warning("%s: columns left out %s: %s", sheet.path, why, _some(names))


def _report_inputs(
    path: Path, columns: Mapping[str, np.ndarray], steps: Sequence[Step], listed: Sequence[str]
) -> None:
    found, gaps, unseen = {}, {}, {}
    for step in steps:
        name, cells = step["name"], columns[step["name"]]
        if step["kind"] == "number":
            gaps[name] = np.isnan(cells).sum()
        else:
            found[name] = 0 if name in listed else len(step["categories"])
            gaps[name] = (cells == "").sum()
            unseen[name] = (~pd.Series(cells, dtype=object).isin(step["categories"])).sum()
    for level, what, counts in (
        (logging.INFO, "text columns read as categories", found),
        (logging.WARNING, "gaps filled with the training median, or as a category", gaps),
        (logging.WARNING, "test cells of a category that training lacks, read as none", unseen),
    ):
        if names := [f"'{name}' ({count:,})" for name, count in counts.items() if count]:
            logger.log(level, "%s: %s: %s", path, what, _some(names))


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more
