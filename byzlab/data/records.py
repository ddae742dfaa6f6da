"""Reading a table from JSON, Parquet or ARFF."""

import csv
import json
import re
from collections.abc import Collection
from html import unescape
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byzlab.config.hydra_errors import missing_extra
from byzlab.data.files import read_text, unpacked
from byzlab.data.headers import Header, headings_of
from byzlab.data.limits import check_fits
from byzlab.data.numerals import numeric_gaps
from byzlab.data.sheets import Dialect, Sheet, tidy
from byzlab.errors import InputError

_AS_WRITTEN: dict[str, Any] = {"parse_float": str, "parse_int": str, "parse_constant": str}


class Records(Sheet):
    """Rows count from 1, or go by their line in JSON Lines."""

    def __init__(self, path: Path, cells: pd.DataFrame, dialect: Dialect) -> None:
        if cells.empty:
            raise InputError(f"{path} has no rows")
        self.path, self.dialect, self.decimal = path, dialect, dialect.decimal
        self.header = Header(0, "", headings_of(list(map(str, cells))))
        self.cells = cells.set_axis(list(self.header.headings), axis=1)
        self.categorical = [name for name, kind in self.cells.dtypes.items() if kind == "category"]

    def settle(
        self,
        texts: Collection[str],
        ignored: Collection[str],
        targets: Collection[str] = (),
        prose: Collection[str] = (),
    ) -> None:
        as_text, gaps = {*texts, *prose}.difference(targets), numeric_gaps(self.dialect.gaps)
        columns = {}
        for name, cells in self.cells.items():
            if name in as_text or self.is_text(name):
                columns[name] = tidy(self._as_text(name, is_used=name not in ignored))
            else:
                values = cells.to_numpy(float, na_value=np.nan)
                columns[name] = np.where(
                    np.isin(values, [*gaps, *np.array(gaps, np.float32)]), np.nan, values
                )
        self.cells = pd.DataFrame(columns, self.cells.index)

    def _as_text(self, name: str, is_used: bool) -> pd.Series:
        cells = self.cells[name].astype(object)
        is_nested = cells.map(type).isin([list, dict, np.ndarray, bytes])
        if is_used and is_nested.any():
            row = is_nested.idxmax()
            raise InputError(
                f"{self.path}, row {row}: '{name}' must be one text or number, not a "
                f"{type(cells[row]).__name__}; several labels go under a key each, as 0 or 1"
            )
        # Half of an emoji, which JSON can hold and UTF-8 can't, becomes U+FFFD.
        texts = [
            str(cell).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            for cell in cells.mask(is_nested, "nested").mask(cells.isna(), "")
        ]
        return pd.Series(texts, cells.index, object)


def read_json(path: Path, encoding: str) -> pd.DataFrame:
    """An array of objects, or an object on each line. A key that one lacks is a gap."""
    content = read_text(path, encoding)
    if content.lstrip().startswith("[") and not content.lstrip()[1:].lstrip()[:1].isdigit():
        rows = dict(enumerate(_parsed(content, str(path), "it is no JSON array"), 1))
    else:
        lines = enumerate(content.split("\n"), 1)
        fault = "each line must be one JSON object"
        rows = {n: _parsed(line, f"{path}, row {n}", fault) for n, line in lines if line.strip()}
    spellings: dict[str, str] = {}
    for number, row in rows.items():
        if not isinstance(row, dict):
            raise InputError(f"{path}, row {number}: each row must be one JSON object")
        rows[number] = {spellings.setdefault(k.strip().casefold(), k): v for k, v in row.items()}
    check_fits(f"{path}, with {len(spellings):,} different keys,", 8 * len(rows) * len(spellings))
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object)


def read_parquet(path: Path, encoding: str) -> pd.DataFrame:
    if find_spec("pyarrow") is None:
        raise missing_extra("reading Parquet", "parquet")
    from pyarrow import ArrowException, parquet

    try:
        size = parquet.read_metadata(content := unpacked(path))
        check_fits(f"{path}, with {size.num_rows:,} rows,", 8 * size.num_rows * size.num_columns)
        cells = pd.read_parquet(content)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from error
    named = [name for name in cells.index.names if name is not None and name not in cells]
    return _from_one(cells.reset_index(named) if named else cells)


def read_arff(path: Path, encoding: str) -> pd.DataFrame:
    from scipy.io import arff

    content = read_text(path, encoding)
    try:
        # SciPy stores nominal values as ASCII.
        content = _evenly_quoted(content).encode("ascii", "xmlcharrefreplace").decode()
        rows, about = arff.loadarff(StringIO(content))
    except (
        OSError,
        ValueError,
        IndexError,
        NotImplementedError,
        StopIteration,
        csv.Error,
    ) as error:
        raise InputError(
            f"cannot read {path} as dense ARFF of numeric and nominal attributes: {error}"
        ) from error
    cells = pd.DataFrame(rows)
    for name, kind in zip(about.names(), about.types(), strict=True):
        if kind == "nominal":
            names = {v: None if v == b"?" else unescape(v.decode()) for v in set(cells[name])}
            cells[name] = cells[name].map(names).astype("category")
    return _from_one(cells.rename(columns=unescape))


def _evenly_quoted(content: str) -> str:
    """SciPy takes the quoting of every row from the first."""
    header, data = re.split(r"(?im)^[ \t]*@data.*\n", content, maxsplit=1)
    lines = [line for line in data.split("\n") if line.strip() and not line.startswith("%")]
    mark = "'" if re.search(r"(?m)(^|[,\t]) *'", data) else '"'
    separator = "\t" if lines and "," not in lines[0] else ","
    rows = csv.reader(lines, delimiter=separator, quotechar=mark, skipinitialspace=True)
    quoted = (",".join(f"{mark}{cell.strip()}{mark}" for cell in row) for row in rows)
    return "\n".join([header, "@data", *quoted])


def _parsed(text: str, where: str, fault: str) -> Any:
    try:
        return json.loads(text, **_AS_WRITTEN)
    except RecursionError as error:
        raise InputError(f"{where}: it is nested too deeply") from error
    except json.JSONDecodeError as error:
        place = f", at line {error.lineno}" * ("\n" in text)
        raise InputError(f"{where}: {fault} ({error.msg}{place})") from error


def _from_one(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
