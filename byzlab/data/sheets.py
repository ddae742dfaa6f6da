"""A CSV file as a spreadsheet saves it: any usual separator, title rows, blank rows."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from byzlab.errors import InputError, unknown

UNNAMED = "unnamed_"  # and the position, for a column with an empty header

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
# Not 1,234, which may as well be a thousand.
_DECIMAL_COMMA = r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+(?:[eE][-+]?\d+)?"


def column_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


@dataclass(frozen=True)
class Sheet:
    """Columns go by `column_key`, and rows by their number in a spreadsheet."""

    path: Path
    cells: pd.DataFrame
    decimal: str

    def texts(self, column: str) -> np.ndarray:
        return self._filled(column).str.normalize("NFC").to_numpy(str)

    def numbers(self, column: str) -> np.ndarray:
        cells = self.cells[column]
        if cells.dtype.kind not in "iuf" or cells.isna().any():
            cells = self._filled(column)
            # Swapped, so that in a file of decimal commas 1.234 is refused, not misread.
            marks = str.maketrans({self.decimal: ".", ".": self.decimal, "\N{MINUS SIGN}": "-"})
            plain = cells.str.translate(marks).str.lower().replace({"true": "1", "false": "0"})
            values = pd.to_numeric(plain, errors="coerce").to_numpy(float)
        else:
            values = cells.to_numpy(float)
        is_usable = np.abs(values) <= np.finfo(np.float32).max
        if not is_usable.all():
            row = cells.index[is_usable.argmin()]
            advice = "correct it, or list the column in dataset.categorical or dataset.ignore"
            if re.fullmatch(r"[-+]?[\d\s]*[.,\s][\d.,\s]+", str(cells[row])):
                advice = "save it without thousands separators, or set dataset.decimal"
            raise self._error(row, column, f"holds '{cells[row]}', not a usable number: {advice}")
        return values

    def _filled(self, column: str) -> pd.Series:
        cells = self.cells[column].astype("string").fillna("").str.strip()
        if (cells == "").any():
            raise self._error((cells == "").idxmax(), column, "is empty: fill it or delete the row")
        return cells

    def _error(self, row: object, column: str, fault: str) -> InputError:
        return InputError(" ".join(f"{self.path}, row {row}: column '{column}' {fault}".split()))


def read_sheet(
    path: Path, label: str, texts: Collection[str], encoding: str, decimal: str | None
) -> Sheet:
    """The header is the first row that names `label`. The columns in `texts` stay as written."""
    try:
        content = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        advice = "save it as CSV UTF-8, or set dataset.encoding"
        raise InputError(f"{path} is not {encoding} text: {advice}") from error
    except (OSError, LookupError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    header_row, separator, names = _find_header(path, content, label)

    def parse(mark: str) -> pd.DataFrame:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                BytesIO(content.encode()),
                sep=separator,
                decimal=mark,
                skiprows=header_row,
                names=names,
                index_col=False,
                dtype=dict.fromkeys(texts, str),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
            )

    try:
        cells = parse(decimal or ".")
        if decimal is None and _has_decimal_commas(cells.drop(columns=texts, errors="ignore")):
            decimal, cells = ",", parse(",")
    except pd.errors.ParserWarning as error:
        raise InputError(f"{path} has rows with more cells than its header names") from error
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: {str(error).rpartition('error: ')[2].strip()}") from error
    if decimal is None and separator == ";":
        _refuse_unclear_points(path, content.split("\n", header_row)[-1])
    cells.index += header_row + 1
    return Sheet(path, _without_blanks(cells), decimal or ".")


def _find_header(path: Path, content: str, label: str) -> tuple[int, str, list[str]]:
    """Its row number, the separator, and the columns' keys."""
    candidates, lines = (
        [],
        [f"{line}\n" for line in content.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]],
    )
    for separator in _SEPARATORS:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for number, row in enumerate(rows, 1):
                names = list(map(column_key, row))
                if sum(map(bool, names)) > 1:
                    candidates.append((number, separator, names))
        except csv.Error:  # With the wrong separator, a wide row is one overlong cell.
            continue
    if not candidates:
        raise InputError(f"{path} has no columns separated by commas, semicolons, tabs or bars")
    if not (headers := [row for row in candidates if label in row[2]]):
        widest = max((names for _, _, names in candidates), key=lambda names: sum(map(bool, names)))
        raise InputError(f"{path}: {unknown('dataset.label_column', label, widest[:30])}")
    number, separator, names = min(headers)
    return number, separator, _distinct(path, names)


def _distinct(path: Path, names: Sequence[str]) -> list[str]:
    columns = pd.Index([name or f"{UNNAMED}{at}" for at, name in enumerate(names, 1)])
    if columns.has_duplicates:
        raise InputError(f"{path} has two columns named '{columns[columns.duplicated()][0]}'")
    return columns.tolist()


def _has_decimal_commas(cells: pd.DataFrame) -> bool:
    texts = (cells[name].dropna().astype(str).str.strip() for name in _text_columns(cells))
    return any(column.str.fullmatch(_DECIMAL_COMMA).any() for column in texts)


def _refuse_unclear_points(path: Path, rows: str) -> None:
    """Where semicolons separate cells, 1.234 is often a thousand. A number like 0.5 settles it."""
    unclear = None
    for number in re.finditer(r"\d*\.\d+", rows):
        if not re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number[0]):
            return
        unclear = unclear or number[0]
    if unclear:
        raise InputError(
            f"{path}: {unclear} may be a fraction or thousands: set dataset.decimal=. "
            "or save it without thousands separators"
        )


def _without_blanks(cells: pd.DataFrame) -> pd.DataFrame:
    """Without blank rows, or blank columns that have no name."""
    is_blank = cells.isna()
    for name in _text_columns(cells):
        is_blank[name] |= cells[name].astype(str).str.strip() == ""
    is_spare = is_blank.all() & cells.columns.str.startswith(UNNAMED)
    return cells.loc[~is_blank.all(axis=1), ~is_spare]


def _text_columns(cells: pd.DataFrame) -> pd.Index:
    return cells.select_dtypes(exclude="number").columns
