"""What a table's column holds: numbers, categories, or nothing to learn from."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from byzlab.data.headers import UNNAMED, column_key
from byzlab.data.numerals import whole_number
from byzlab.data.sheets import Sheet
from byzlab.errors import InputError

Kind = Literal["number", "category", "identifier", "empty"]

_FEW = 20  # Up to this many values, or rows, a pattern in them may be chance.
_MOST_GROUPS = 50  # A `region_id` with more values than this names individuals.

_ROW_NAME = re.compile(
    rf"id|index|idx|uuid|guid|level_0|rownames|unnamed: \d+(\.\d+)?|{UNNAMED}\d+"
)
_ID_WORD = re.compile(r"(?i:(^|[\W_])(uu|gu)?id($|[\W_]))|[a-z]I[dD]$")
_SERIAL_NAME = re.compile(r".*(id|no|nr|nbr|num|number|index|row|key|record|case|serial|#)\.?")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(\d\d)?"
    r"|\d{4}-[01]\d|\d\d?:\d\d(:\d\d)?"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([t ,].*|z|[.+]\d+)?",
    re.IGNORECASE,
)
_DIGITS = r"[-+\N{MINUS SIGN}]?(\d+([.,'\N{RIGHT SINGLE QUOTATION MARK}\s]\d+)*|[.,]\d+)"
_GROUPED = re.compile(_DIGITS)
_DECORATED = re.compile(rf"[-+(]?([$€£¥₹]\s?)?{_DIGITS}(\s?[$€£¥₹%])?[-)]?")
_FRACTION = re.compile(r"\+?(-?)0?((?:[1-9]\d*)?)[.,](\d*[1-9])0*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([, ]\d{3})+")
_WITH_UNIT = re.compile(rf"{_DIGITS}\s?[^\W\d]{{1,6}}")


def kind_of(sheet: Sheet, column: str) -> Kind:
    """Infer the type of a column that no setting names."""
    is_filled = ~sheet.is_gap(column)
    if not is_filled.any():
        return "empty"
    if column in sheet.categorical:
        return "category"
    values = sheet.numbers(column)[is_filled]
    is_numeric = not np.isnan(values).any()
    cells = values if is_numeric else sheet.texts(column)[is_filled]
    if _is_identifier(sheet.header.headings[column], cells):
        return "identifier"
    if column.startswith(UNNAMED):
        raise InputError(
            f"{sheet.path} has a column without a name: name it, or set dataset.ignore=[{column}]"
        )
    if is_numeric or _is_mostly_numbers(cells, values):
        return "number"  # Any stray word is refused when the column is read.
    count = len(pd.unique(cells))
    if count > max(_FEW, len(cells) / 2):
        raise InputError(
            f"{sheet.path}: column '{column}' has {count:,} texts in {len(cells):,} rows, like "
            f"names or free text: list it in dataset.ignore, or in dataset.categorical"
        )
    return "category"


def read_numbers(sheet: Sheet, column: str, is_label: bool = False) -> np.ndarray:
    """Missing values become NaN. Any other non-numeric cell is an error."""
    values = sheet.numbers(column)
    is_faulty = ~(np.abs(values) <= np.finfo(np.float32).max) & ~sheet.is_gap(column)
    if not is_faulty.any():
        return values
    cell = str(sheet.cells[column].iloc[is_faulty.argmax()])
    if _DATE.fullmatch(cell):
        fault = "a date or time: write it as a number, such as days since a start"
    elif _GROUPED.fullmatch(cell) and sheet.is_text(column):
        fault = (
            f"not a usable number where the decimal mark is '{sheet.decimal}': correct it"
            if sheet.decimal
            else "not a usable number: if those are thousands separators, set dataset.decimal=."
        )
    elif _DECORATED.fullmatch(cell) or _WITH_UNIT.fullmatch(cell):
        fault = "not a usable number: save it without a unit or brackets, and with any sign first"
    elif not sheet.dialect.has_header and is_faulty[0] and is_faulty.sum() == 1:
        fault = "not a usable number: if the row is a header, set dataset.header=true"
    else:
        fault = "not a usable number: correct it, or name it in dataset.gaps"
    otherwise = "" if is_label else "; or list the column in dataset.ignore or dataset.categorical"
    raise sheet.error(column, is_faulty, f", {fault}{otherwise}")


def read_names(sheets: Sequence[Sheet], column: str, are_clients: bool = False) -> np.ndarray:
    """Labels, clients or categories. 7 and 7.0 are one, and two spellings of a word are refused.

    So are 1.1 and 1.10, except as clients, which are often numbered so.
    """
    parts = [sheet.texts(column) for sheet in sheets]
    # UCI's test files, such as Adult's, end each line with a full stop.
    has_stops = [all(text.endswith(".") for text in pd.unique(part)) for part in parts]
    if any(has_stops) and not all(has_stops):
        at = has_stops.index(True)
        bare = np.array([text[:-1] for text in parts[at]], object)
        if set(bare) & set(parts[1 - at]):
            parts[at] = bare
    written = sorted(set().union(*map(pd.unique, parts)), key=lambda text: (len(text), text))
    shortest: dict[str, str] = {}
    merged = {text: shortest.setdefault(whole_number(text), text) for text in written}
    if len(shortest) < len(written):
        parts = [pd.Series(part, dtype=object).map(merged).to_numpy(object) for part in parts]
    spellings: dict[str, str] = {}
    for sheet, part in zip(sheets, parts, strict=True):
        for text in pd.unique(part):
            key = column_key(text).removesuffix(".") if len(text) > 1 else text  # a is not A
            if not are_clients and (fraction := _FRACTION.fullmatch(text)):
                key = f"{fraction[1]}{fraction[2]}.{fraction[3]}"
            elif _THOUSANDS.fullmatch(text):
                key = re.sub(r"[, ]", "", text)
            if (other := spellings.setdefault(key, text)) != text:
                both = " and ".join(repr(name[:40]) for name in sorted([other, text]))
                advice = "use one spelling, or names that differ more"
                raise sheet.error(column, part == text, f", so it has both {both}: {advice}")
    return np.concatenate(parts)


def is_named_as_identifier(heading: str) -> bool:
    """Whether the heading suggests an identifier. The cells then decide."""
    key = column_key(heading)
    return bool(_ROW_NAME.fullmatch(key) or _SERIAL_NAME.fullmatch(key) or _ID_WORD.search(heading))


def _is_identifier(heading: str, cells: np.ndarray) -> bool:
    """A model that reads row numbers learns the order of the file, which often follows labels."""
    key, is_numeric = column_key(heading), cells.dtype.kind == "f"
    if is_numeric and not (np.isfinite(cells) & (cells == np.round(cells))).all():
        return False
    if _ROW_NAME.fullmatch(key) and is_numeric:
        return True
    if _ROW_NAME.fullmatch(key) or _ID_WORD.search(heading):
        return len(pd.unique(cells)) > min(_MOST_GROUPS, len(cells) / 2)
    if not is_numeric or len(cells) <= _FEW:
        return False
    if _SERIAL_NAME.fullmatch(key):
        return bool((np.diff(cells) > 0).all() or (np.diff(np.sort(cells)) == 1).all())
    return cells[0] in (0, 1) and bool((np.diff(cells) == 1).all())


def _is_mostly_numbers(texts: np.ndarray, values: np.ndarray) -> bool:
    """Dates and amounts count too: as categories they would lose their order."""
    ranks, distinct = pd.factorize(texts)
    forms = [_DATE, _DECORATED, *[_WITH_UNIT] * (len(distinct) > _FEW)]
    is_number = np.zeros(len(distinct), bool)
    is_number[ranks] = ~np.isnan(values)
    for at, text in enumerate(distinct):
        if text.lower() in ("true", "false"):
            is_number[at] = False
        elif not is_number[at]:
            is_number[at] = any(form.fullmatch(text) for form in forms)
    return bool(is_number[ranks].mean() >= 0.5 or is_number.mean() > 0.5)
