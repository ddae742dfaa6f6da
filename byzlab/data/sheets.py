"""The cells of a CSV file, as numbers, text and gaps."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byzlab.data.headers import UNNAMED, Column, Header, column_key, find_header
from byzlab.data.limits import check_fits
from byzlab.errors import InputError, unknown

# Not 1,234, which may as well be a thousand.
_DECIMAL_COMMA = r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+(?:[eE][-+]?\d+)?"
_WIDE = {0xFF10 + digit: str(digit) for digit in range(10)}  # full-width digits


@dataclass(frozen=True)
class Dialect:
    encoding: str
    decimal: str | None
    has_header: bool
    gaps: Collection[str]  # with the empty cell


class Sheet:
    """Columns go by `column_key`, and rows by their number in a spreadsheet.

    A column of `cells` is numbers with NaN for gaps, or else text as it was written.
    """

    def __init__(
        self, path: Path, known: Column, dialect: Dialect, setting: str = "label_column"
    ) -> None:
        """The header is found by the `known` column, which that `setting` gave."""
        self.path, self.dialect, self.decimal = path, dialect, dialect.decimal or "."
        content = read_text(path, dialect.encoding)
        self.header: Header = find_header(path, content, known, dialect.has_header, setting)
        self._content = content.encode()
        rows, width = content.count("\n") + 1, len(self.header.headings)
        check_fits(f"{path}, with {rows:,} rows of {width:,} columns,", 8 * rows * width)
        self.cells = self._parse(na_values=list(dialect.gaps))

    def key(self, column: Column) -> str:
        if isinstance(column, str):
            if self.dialect.has_header:
                if (key := column_key(column)) not in self.header.headings:
                    raise InputError(f"{self.path}: {unknown('column', key, self.header.headings)}")
                return key
            if not column.removeprefix("-").isdecimal():
                raise InputError(
                    f"with dataset.header=false, columns go by position, not by a name such as "
                    f"'{column}': 0 is the first, and dataset.label_column=-1 the last"
                )
        keys = list(self.header.headings)
        while self.is_spare(keys[-1]) and len(keys) > 1:
            keys.pop()
        if not -len(keys) <= int(column) < len(keys):
            raise InputError(
                f"{self.path} has no column at position {column}, only 0 to {len(keys) - 1}"
                + f"; if that is a name, quote it: \"'{column}'\"" * self.dialect.has_header
            )
        return keys[int(column)]

    def is_spare(self, column: str) -> bool:
        """Blank and without a name, as a separator at the end of each line makes it."""
        has_name = self.dialect.has_header and not column.startswith(UNNAMED)
        return not has_name and bool(self.is_gap(column).all())

    def settle(
        self,
        texts: Collection[str],
        ignored: Collection[str],
        targets: Collection[str] = (),
        prose: Collection[str] = (),
    ) -> None:
        """Find the decimal mark, keep `texts` as written, and drop blank rows.

        `targets` are those of `texts` that hold numbers. In `prose`, a cell may have many lines.
        """
        no_numbers = {*texts, *ignored, *prose}.difference(targets)
        unsure = [name for name in self._worded() if name not in no_numbers]
        if self.dialect.decimal is None:
            if any(_has_decimal_commas(self.cells[name]) for name in unsure):
                self.decimal = ","
                self.cells = self._parse(na_values=list(self.dialect.gaps))
            elif self.header.separator == ";":
                self._refuse_unclear_points()
        worded = {*self._worded(), *texts, *prose} & set(self.cells)
        written = self._parse(usecols=list(worded), dtype=object, na_filter=False).apply(tidy)
        numbers = self.cells.drop(columns=written.columns)
        is_blank = numbers.isna().all(axis=1) & (written == "").all(axis=1)
        self.cells = pd.concat([numbers, written], axis=1).loc[~is_blank, self.cells.columns]
        if self.cells.empty:
            raise InputError(f"{self.path} has no rows below its header")
        self._refuse_short_rows(ignored)
        for name in written.columns.difference(list(prose), sort=False):
            self._refuse_open_quotes(name)

    def is_text(self, column: str) -> bool:
        return self.cells[column].dtype.kind not in "iuf"

    def is_gap(self, column: str) -> np.ndarray:
        cells = self.cells[column]
        is_word = cells.isin(self.dialect.gaps).to_numpy() if self.is_text(column) else False
        return cells.isna().to_numpy() | is_word

    def texts(self, column: str) -> np.ndarray:
        """As Python strings. Every gap is the empty one."""
        return np.where(self.is_gap(column), "", self.cells[column].to_numpy(object))

    def numbers(self, column: str) -> np.ndarray:
        """NaN for a gap, and for a cell that is no number."""
        if not self.is_text(column):
            return self.cells[column].to_numpy(float)
        ranks, distinct = pd.factorize(self.texts(column))
        # Swapped, so that in a file of decimal commas 1.234 is refused, not misread.
        marks = str.maketrans({self.decimal: ".", ".": self.decimal, "\N{MINUS SIGN}": "-"})
        plain = pd.Series(distinct, dtype=object).str.translate(_WIDE | marks).str.lower()
        values = pd.to_numeric(plain.replace({"true": "1", "false": "0"}), errors="coerce")
        return values.to_numpy(float)[ranks]

    def error(self, column: str, is_faulty: np.ndarray, fault: str) -> InputError:
        """About the first faulty cell. `fault` follows the words for what it holds."""
        row = self.cells.index[is_faulty.argmax()]
        cell = str(self.cells[column][row])
        holds = f"holds '{cell[:40]}'" if cell else "is empty"
        return InputError(
            " ".join(f"{self.path}, row {row}: column '{column}' {holds}{fault}".split())
        )

    def _worded(self) -> list[str]:
        return [name for name, dtype in self.cells.dtypes.items() if dtype.kind not in "iuf"]

    def _parse(self, **options: Any) -> pd.DataFrame:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                cells = pd.read_csv(
                    BytesIO(self._content),
                    sep=self.header.separator,
                    decimal=self.decimal,
                    skiprows=self.header.skipped,
                    names=list(self.header.headings),
                    index_col=False,
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    **options,
                )
        except pd.errors.ParserWarning as error:
            usual = "its header names" if self.dialect.has_header else "the others"
            raise InputError(f"{self.path} has rows with more cells than {usual}") from error
        except pd.errors.ParserError as error:
            reason = str(error).rpartition("error: ")[2].strip()
            raise InputError(f"{self.path}: {reason}") from error
        if len(cells) == 0:
            raise InputError(f"{self.path} has no rows below its header")
        cells.index += self.header.skipped + 1
        return cells

    def _refuse_unclear_points(self) -> None:
        """Between semicolons, 1.234 is often a thousand. A number like 0.5 settles it."""
        unclear = None
        rows = self._content.split(b"\n", self.header.skipped)[-1]
        for number in re.finditer(rb"(?<!\d)\d*\.\d+", rows):
            if not re.fullmatch(rb"[1-9]\d{0,2}\.\d{3}", number[0]):
                return
            unclear = unclear or number[0].decode()
        if unclear:
            raise InputError(
                f"{self.path}: {unclear} may be a fraction or thousands: set dataset.decimal=. "
                "or save it without thousands separators"
            )

    def _refuse_short_rows(self, ignored: Collection[str]) -> None:
        """pandas pads them with gaps, though any of the cells may be the one that was lost."""
        keys = list(self.header.headings)
        while len(keys) > 1 and (keys[-1] in ignored or self.is_spare(keys[-1])):
            keys.pop()
        suspects = set(self.cells.index[self.is_gap(keys[-1])])
        lines = TextIOWrapper(BytesIO(self._content), "utf-8")
        rows = csv.reader(lines, delimiter=self.header.separator, skipinitialspace=True)
        with suppress(csv.Error):  # a cell too long for it
            for number, row in enumerate(islice(rows, max(suspects, default=0)), 1):
                if number in suspects and len(row) < len(keys):
                    raise InputError(
                        f"{self.path}, row {number}: it has {len(row)} of the {len(keys)} cells: "
                        "complete it or delete it"
                    )

    def _refuse_open_quotes(self, column: str) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        separators = len(self.header.headings) - 1
        for cell in self.cells[column].unique():
            counts = [line.count(self.header.separator) for line in cell.split("\n")]
            if len(counts) > 1 and sum(counts) == separators * (len(counts) - 1) and separators > 2:
                is_faulty = (self.cells[column] == cell).to_numpy()
                raise self.error(column, is_faulty, ", and the next rows too: close its quote")


def read_text(path: Path, encoding: str) -> str:
    try:
        check_fits(str(path), path.stat().st_size)
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        advice = "save it as CSV UTF-8, or set dataset.encoding"
        raise InputError(f"{path} is not {encoding} text: {advice}") from error
    except (OSError, LookupError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _has_decimal_commas(cells: pd.Series) -> bool:
    return any(re.fullmatch(_DECIMAL_COMMA, str(cell).strip()) for cell in cells.unique())


def tidy(cells: pd.Series) -> pd.Series:
    ranks, distinct = pd.factorize(cells.fillna(""))
    tidied = np.array([unicodedata.normalize("NFC", cell.strip()) for cell in distinct], object)
    return pd.Series(tidied[ranks], cells.index, object)
