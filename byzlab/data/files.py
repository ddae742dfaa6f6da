"""Opening a user's data file, decompressed according to its extension."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from byzlab.data.limits import check_fits
from byzlab.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK = 1 << 26  # bytes


def format_of(path: Path) -> str:
    """`.csv` for `Table.CSV.gz`."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in _OPENERS else name).suffix


def unpacked(path: Path) -> BytesIO:
    content = BytesIO()
    try:
        check_fits(str(path), path.stat().st_size)
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while content.write(file.read(_BLOCK)):
                check_fits(f"the start of {path}, unpacked,", content.tell())
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    content.seek(0)
    return content


def read_text(path: Path, encoding: str) -> str:
    try:
        return TextIOWrapper(unpacked(path), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        advice = "save it as CSV UTF-8, or set dataset.encoding"
        raise InputError(f"{path} is not {encoding} text: {advice}") from error
    except LookupError as error:
        raise InputError(f"cannot read {path}: {error}") from error
