"""Parsing numbers with either decimal mark, and with thousands separators."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

_OTHER_MARK = {".": ",", ",": "."}
# Patterns that reveal the decimal mark, as 1,234 and 1.234 don't.
_FRACTION = r"(?![-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}$)[-+]?\d*[{0}]\d+(?:[eE][-+]?\d+)?"
_GROUPS = r"[-+]?[1-9](?:\d{{0,2}}|\d?(?:[{0}]\d\d)+)(?:[{0}]\d{{3}})+"  # or India's 12,34,567
_SPACES = "'\N{RIGHT SINGLE QUOTATION MARK} \N{NO-BREAK SPACE}\N{THIN SPACE}\u202f"
_FULL_WIDTH = {ord(sign) + 0xFEE0: sign for sign in "0123456789.,+-"}
_PLAIN = _FULL_WIDTH | {ord("\N{MINUS SIGN}"): "-"}


def shows_mark(cells: Iterable[str], mark: str) -> bool:
    """Whether this column of text can be numbers only if `mark` is the decimal mark."""
    other, cells = _OTHER_MARK[mark], list(cells)
    if any(map(re.compile(_FRACTION.format(mark)).fullmatch, cells)):
        return True
    grouped = re.compile(rf"({_GROUPS.format(other + _SPACES)}|[-+]?\d+)([{mark}]\d+)?")
    is_clear = (cell.count(other) > 1 or (other in cell and mark in cell) for cell in cells)
    return any(is_clear) and all(map(grouped.fullmatch, cells))


def as_numbers(texts: np.ndarray, mark: str | None) -> np.ndarray:
    """Non-numeric text is NaN. Without `mark`, decimals use a point and 1,234 is NaN."""
    import pandas as pd  # It takes a tenth of a short run.

    decimal = mark or "."
    between = _SPACES + (_OTHER_MARK[mark] if mark else "")
    grouped = re.compile(rf"{_GROUPS.format(between)}([{decimal}]\d*)?")
    # Swapped, so that in a file of decimal commas 1.5 is refused, not misread.
    marks = str.maketrans({decimal: ".", ".": decimal})
    ungrouped = marks | dict.fromkeys(map(ord, between))
    plain = [text.translate(_PLAIN).lower() for text in texts]
    plain = [text.translate(ungrouped if grouped.fullmatch(text) else marks) for text in plain]
    words = pd.Series(plain, dtype=object).replace({"true": "1", "false": "0"})
    return pd.to_numeric(words, errors="coerce").to_numpy(float)


def numeric_gaps(gaps: Iterable[str]) -> Sequence[float]:
    values = []
    for gap in gaps:
        with suppress(ValueError):
            values.append(float(gap))
    return [value for value in values if not np.isnan(value)]


def whole_number(text: str) -> str:
    """`7` for 7.0 and +7,00. Other texts stay as they are, and so does a code such as 007."""
    number = re.fullmatch(r"([-+]?(?:0|[1-9]\d{0,14}))(?:[.,]00?|\.0*)?", text)
    return str(int(number[1])) if number else text
