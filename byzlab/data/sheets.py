"""The cells of a CSV file, as numbers, text and gaps (missing values)."""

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
from byzlab.data.numerals import as_numbers, numeric_gaps, shows_mark
from byzlab.data.quotes import is_unquoted, refuse_stray_quotes
from byzlab.errors import InputError, unknown


@dataclass(frozen=True)
class Dialect:
    encoding: str
    decimal: str | None
    has_header: bool
    gaps: Collection[str]  # with the empty cell
    sheet: str | None = None


class Sheet:
    """Columns go by `column_key`, and rows by their number in a spreadsheet.

    A column of `cells` is numbers with NaN for gaps, or else text as it was written.
    """

    categorical: Collection[str] = ()  # the columns that the file itself says are categories

    def __init__(
        self, path: Path, content: str, known: Column, dialect: Dialect, setting: str
    ) -> None:
        self.path, self.dialect = path, dialect
        self.decimal = dialect.decimal  # None while no number shows it
        self.header: Header = find_header(path, content, known, dialect.has_header, setting)
        skipped, separator = self.header.skipped, self.header.separator
        *above, rows = content.split("\n", skipped)
        if dialect.has_header and len(above) == skipped:  # Files joined end to end repeat it.
            rows = re.sub(f"\n\ufeff?{re.escape(above[-1])}(?![^\n])", "\n", rows)
        self._content = "\n".join([*above, rows]).encode()
        lines, width = rows.count("\n") + (not rows.endswith("\n")), len(self.header.headings)
        check_fits(f"{path}, with {lines:,} rows of {width:,} columns,", 8 * lines * width)
        self._quoting: Any = csv.QUOTE_NONE * is_unquoted(rows, separator, width)
        is_line_a_row = False
        try:
            self.cells = self._parse(na_values=list(dialect.gaps))
            is_line_a_row = len(self.cells) == lines
        finally:  # A stray quote is also the likely cause of what the parser complains of.
            if not (is_line_a_row or self._quoting):
                refuse_stray_quotes(path, rows, separator, width, skipped)

    def key(self, column: Column) -> str:
        if isinstance(column, str):
            if self.dialect.has_header:
                if (key := column_key(column)) in self.header.headings:
                    return key
                if twins := self.namesakes(f"{key} (1)"):
                    places = [at for at, name in enumerate(self.header.headings) if name in twins]
                    raise InputError(
                        f"{self.path} has two columns named '{key}', or more: "
                        f"give the position of the one that you mean, of {places}"
                    )
                raise InputError(f"{self.path}: {unknown('column', key, self.header.headings)}")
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

    def namesakes(self, column: str) -> list[str]:
        """The columns that had this one's heading in the file, if it is repeated."""
        stem = re.fullmatch(r"(.*) \(\d+\)", column)
        keys = self.header.headings
        found = [k for k in keys if stem and re.fullmatch(rf"{re.escape(stem[1])} \(\d+\)", k)]
        return found if len(found) > 1 else []

    def is_spare(self, column: str) -> bool:
        """Whether a column is blank and unnamed, as after a trailing separator."""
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
        if self.decimal is None and self._shows(",", unsure):
            self.decimal = ","
            self.cells = self._parse(na_values=list(self.dialect.gaps))
        elif self.decimal is None:
            if self.header.separator == ";":
                self._refuse_unclear_points()
            if unsure and (self._shows(".", unsure) or self._has_fractions()):
                self.decimal = "."
        worded = {*self._worded(), *texts, *prose} & set(self.cells)
        written = self._parse(usecols=list(worded), dtype=object, na_filter=False).apply(tidy)
        numbers = self.cells.drop(columns=written.columns)
        is_blank = numbers.isna().all(axis=1) & (written == "").all(axis=1)
        self.cells = pd.concat([numbers, written], axis=1).loc[~is_blank, self.cells.columns]
        if self.cells.empty:
            raise InputError(f"{self.path} has no rows below its header")
        self._refuse_short_rows(ignored)

    def is_text(self, column: str) -> bool:
        return self.cells[column].dtype.kind not in "iuf"

    def is_gap(self, column: str) -> np.ndarray:
        cells = self.cells[column]
        if not self.is_text(column):
            return cells.isna().to_numpy()
        is_gap = (cells.isna() | cells.isin(self.dialect.gaps)).to_numpy()
        if values := numeric_gaps(self.dialect.gaps):  # -200 is -200.0 too.
            return is_gap | np.isin(self._as_numbers(cells.astype(str).to_numpy(object)), values)
        return is_gap

    def texts(self, column: str) -> np.ndarray:
        """As Python strings. Every gap is the empty one."""
        return np.where(self.is_gap(column), "", self.cells[column].to_numpy(object))

    def numbers(self, column: str) -> np.ndarray:
        """NaN for a gap, and for a cell that is no number."""
        if not self.is_text(column):
            return self.cells[column].to_numpy(float)
        return self._as_numbers(self.texts(column))

    def error(self, column: str, is_faulty: np.ndarray, fault: str) -> InputError:
        """An error for the first faulty cell. `fault` follows the cell's value."""
        row = self.cells.index[is_faulty.argmax()]
        cell = str(self.cells[column][row])
        holds = f"holds '{cell[:40]}'" if cell else "is empty"
        return InputError(
            " ".join(f"{self.path}, row {row}: column '{column}' {holds}{fault}".split())
        )

    def _as_numbers(self, texts: np.ndarray) -> np.ndarray:
        ranks, distinct = pd.factorize(texts, use_na_sentinel=False)
        return as_numbers(np.array(list(map(str, distinct)), object), self.decimal)[ranks]

    def _shows(self, mark: str, columns: Collection[str]) -> bool:
        cells = (self.cells[name].dropna().unique() for name in columns)
        return any(shows_mark((str(cell).strip() for cell in own), mark) for own in cells)

    def _has_fractions(self) -> bool:
        """Whether a column that was read as numbers has a fraction."""
        columns = (cells for name, cells in self.cells.items() if not self.is_text(name))
        return any((cells.abs() % 1 > 0).any() for cells in columns)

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
                    decimal=self.decimal or ".",
                    quoting=self._quoting,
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
                "for the former, or dataset.decimal=\"','\" for the latter"
            )

    def _refuse_short_rows(self, ignored: Collection[str]) -> None:
        """pandas pads short rows at the end, though any cell may be the lost one."""
        keys = list(self.header.headings)
        while len(keys) > 1 and (keys[-1] in ignored or self.is_spare(keys[-1])):
            keys.pop()
        suspects = set(self.cells.index[self.is_gap(keys[-1])])
        lines = TextIOWrapper(BytesIO(self._content), "utf-8")
        rows = csv.reader(
            lines, delimiter=self.header.separator, skipinitialspace=True, quoting=self._quoting
        )
        with suppress(csv.Error):  # a cell too long for it
            for number, row in enumerate(islice(rows, max(suspects, default=0)), 1):
                if number in suspects and len(row) < len(keys):
                    raise InputError(
                        f"{self.path}, row {number}: it has {len(row)} of the {len(keys)} cells: "
                        "complete it or delete it"
                    )


def tidy(cells: pd.Series) -> pd.Series:
    ranks, distinct = pd.factorize(cells.fillna(""))
    tidied = np.array([unicodedata.normalize("NFC", cell.strip()) for cell in distinct], object)
    return pd.Series(tidied[ranks], cells.index, object)
