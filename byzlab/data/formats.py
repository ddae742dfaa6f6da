"""Reading a table in the format that its file's extension names."""

import csv
import warnings
from dataclasses import replace
from io import StringIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd

from byzlab.data.files import format_of, read_text, unpacked
from byzlab.data.headers import HEADER_WITHIN, Column, column_key
from byzlab.data.limits import check_fits
from byzlab.data.records import Records, read_arff, read_json, read_parquet
from byzlab.data.sheets import Dialect, Sheet
from byzlab.errors import InputError, unknown

_RECORDS = {".json": read_json, ".jsonl": read_json, ".ndjson": read_json, ".arff": read_arff}
_RECORDS |= {".parquet": read_parquet, ".pq": read_parquet}
_WORKBOOKS = ".xlsx", ".xlsm"
_ADVICE = {
    (".svm", ".libsvm", ".svmlight"): "is in LIBSVM's format: set dataset=libsvm",
    (".xls", ".ods", ".numbers"): "is a spreadsheet of another kind: save it as .xlsx or CSV",
    (".zip", ".tar", ".tgz", ".7z", ".rar", ".zst"): "is an archive: unpack it",
    (".npz",): "holds arrays: set dataset=npz",
}


def open_table(
    path: Path, known: Column, dialect: Dialect, setting: str = "dataset.label_column"
) -> Sheet:
    """The header is found by the `known` column, which that `setting` gave."""
    kind = format_of(path)
    for kinds, advice in _ADVICE.items():
        if kind in kinds:
            raise InputError(f"{path} {advice}")
    if kind in _WORKBOOKS:
        content = _worksheet(path, known, dialect.sheet)
        return Sheet(path, content, known, dialect, setting)
    if dialect.sheet is not None:
        raise InputError(f"dataset.sheet has no effect, since {path} is no .xlsx workbook")
    if kind in _RECORDS:
        cells = _RECORDS[kind](path, dialect.encoding)
        return Records(path, cells, replace(dialect, has_header=True))
    return Sheet(path, read_text(path, dialect.encoding), known, dialect, setting)


def _worksheet(path: Path, known: Column, name: str | None) -> str:
    """The sheet as CSV, to reuse the handling of titles and blank rows."""
    try:
        with ZipFile(content := unpacked(path)) as parts, warnings.catch_warnings():
            check_fits(f"{path}, unpacked,", sum(part.file_size for part in parts.infolist()))
            warnings.simplefilter("ignore")  # about styles and other features that aren't read
            book = pd.ExcelFile(content, engine="openpyxl")
            chosen = _sheet_name(path, book, known, name)
            cells = book.parse(chosen, header=None, dtype=object, keep_default_na=False)
    except (BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise InputError(f"{path} is not a whole .xlsx workbook: {error}") from error
    rows = cells.loc[:, (cells != "").any()].fillna("#N/A").itertuples(index=False)
    csv.writer(text := StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _sheet_name(path: Path, book: pd.ExcelFile, known: Column, name: str | None) -> str:
    """The named sheet, or else the only one with the known column."""
    if name is not None:
        if name not in book.sheet_names:
            raise InputError(f"{path}: {unknown('dataset.sheet', name, book.sheet_names)}")
        return name
    tops = book.parse(None, header=None, nrows=HEADER_WITHIN, dtype=str, keep_default_na=False)
    filled = [sheet for sheet, top in tops.items() if top.size] or book.sheet_names[:1]
    key = column_key(str(known))
    naming = [s for s in filled if key in map(column_key, map(str, tops[s].to_numpy().flat))]
    if len(found := (isinstance(known, str) and naming) or filled) > 1:
        raise InputError(f"{path} has several sheets: set dataset.sheet to one of {found}")
    return str(found[0])
