"""Packed runs: a `.runs` file of gzipped JSON lines, each with a folder's name and files.

What `byzlab pack` writes is another thing, an artifact, and is in `byzlab.artifacts`.
"""

import gzip
import io
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from byzlab.config.documents import reason_of
from byzlab.core.files import replacing
from byzlab.errors import InputError
from byzlab.store.folder import LINE_FORMAT, RunFolder

SUFFIX = ".runs"
MOST_BYTES = 256 << 20  # unpacked
MOST_BYTES_A_RUN = 8 << 20

_FILES = ("config", "summary", "rounds", "requested")  # as RunFolder calls them


@dataclass(frozen=True)
class _PackedFile:
    """The part of `Path`'s interface that is needed to read a run."""

    path: Path
    content: bytes | None

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.content is not None

    def read_bytes(self) -> bytes:
        if self.content is None:
            raise FileNotFoundError(self.path)
        return self.content

    def open(self, mode: str) -> IO[bytes]:
        return io.BytesIO(self.read_bytes())


def is_pack(path: Path) -> bool:
    return path.suffix == SUFFIX and path.is_file()


def folder_at(path: Path) -> RunFolder:
    """A run's folder, or the run `FILE.runs/NAME`."""
    if not is_pack(path.parent):
        return RunFolder(path)
    if path.name not in (folders := read_pack(path.parent)):
        raise InputError(f"{path.parent} holds no run named {path.name}")
    return folders[path.name]


def read_pack(path: Path) -> Mapping[str, RunFolder]:
    try:
        status = path.stat()
        return _read_pack(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except InputError:
        raise
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or no export of runs: {reason_of(error)}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def write_pack(copies: Path, destination: Path) -> None:
    """Pack a folder of exported runs into one file. The same runs give the same bytes."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with replacing(destination) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
        for folder in map(RunFolder, sorted(copies.iterdir())):
            paths = [path for name in _FILES if (path := getattr(folder, name)).exists()]
            files = {path.name: path.read_text(encoding="utf-8") for path in paths}
            record = {"format_version": LINE_FORMAT, "name": folder.path.name, "files": files}
            line = json.dumps(record).encode() + b"\n"
            _check_size(destination, len(line), packed.tell() + len(line))
            packed.write(line)


@lru_cache(maxsize=4)  # A frame from `load` names each of its runs on its own.
def _read_pack(path: Path, stamp: object) -> dict[str, RunFolder]:
    folders: dict[str, RunFolder] = {}
    for number, line in enumerate(_lines(path), start=1):
        folder = _unpacked(path, json.loads(line), number)
        if folders.setdefault(folder.path.name, folder) is not folder:
            raise ValueError(f"it holds {folder.path.name} twice")
    return folders


def _lines(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as packed:
        while line := packed.readline(MOST_BYTES_A_RUN + 1):
            _check_size(path, len(line), packed.tell())
            yield line


def _unpacked(pack: Path, record: Any, number: int) -> RunFolder:
    match record:
        case {"format_version": int(version)} if version > LINE_FORMAT:
            raise InputError(f"{pack} was written by a newer byzlab")
        case {"name": str(name), "files": {"requested.txt": str(requested)} as files} if (
            name.isprintable()
            and (pack / name).name == name != ".."
            and all(isinstance(text, str) for text in files.values())
        ):
            float(requested)
        case _:
            raise ValueError(f"line {number} is not a run")
    folder = RunFolder(pack / name)
    for attribute in _FILES:
        path = getattr(folder, attribute)
        content = files[path.name].encode() if path.name in files else None
        setattr(folder, attribute, _PackedFile(path, content))
    return folder


def _check_size(path: Path, of_run: int, of_all: int) -> None:
    if of_run > MOST_BYTES_A_RUN or of_all > MOST_BYTES:
        raise InputError(
            f"{path} is too large: unpacked, it may hold {MOST_BYTES >> 20} MiB, "
            f"and {MOST_BYTES_A_RUN >> 20} MiB for one run"
        )
