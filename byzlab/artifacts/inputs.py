"""Data by its hashes: taking them, and recognising a reviewer's copy."""

from collections.abc import Mapping, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath

from byzlab.artifacts.manifest import Input
from byzlab.core.files import sha256_of
from byzlab.errors import InputError


def hashed(path: Path) -> Input:
    """A folder has one hash for all its files' names and bytes, since names may be private."""
    if not path.is_dir():
        return Input(sha256=sha256_of(path) if path.is_file() else None)
    digest, files = sha256(), visible_files(path)
    for name in files:
        digest.update(f"{sha256_of(path / name)}  {name}\n".encode(errors="surrogateescape"))
    return Input(sha256=digest.hexdigest(), files=len(files))


def visible_files(folder: Path) -> list[str]:
    """Through links, as loaders read them, and without what file managers and Python leave."""
    names = []
    for entry in folder.iterdir():
        if not entry.name.startswith(".") and entry.name not in ("__pycache__", "Thumbs.db"):
            if entry.is_file():
                names.append(entry.name)
            elif entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve()):
                names += (f"{entry.name}/{name}" for name in visible_files(entry))
    return sorted(names)


def describe_input(name: str, expected: Input) -> str:
    kind = "a file" if expected.files is None else f"a folder of {expected.files:,} files"
    return f"{name}, " + (
        f"{kind} with SHA-256 {expected.sha256}" if expected.sha256 else "no hash"
    )


def match_inputs(
    inputs: Mapping[str, Input], given: Sequence[str]
) -> tuple[dict[str, Path], list[str]]:
    """Where each input is, and what is wrong with the rest of the `--data` arguments."""
    found: dict[str, Path] = {}
    faults, hash_of = [], cache(hashed)
    for argument in given:
        name, _, rest = argument.partition("=")
        wanted = {name: inputs[name]} if name in inputs and rest else inputs
        path = Path(argument if wanted is inputs else rest).expanduser().absolute()
        if not path.exists():
            raise InputError(f"--data: there is nothing at {path}")
        has_matched = False
        for name, expected in wanted.items():
            last = PurePosixPath(name).name
            namesakes = [at for at in (path / name, path / last) if at.exists()]
            is_meant = wanted is not inputs or path.name == last
            same_kind = [path] * (path.is_dir() == (expected.files is not None))
            places = namesakes + (same_kind if expected.sha256 else [path] * is_meant)
            matches = (at for at in places if not expected.sha256 or hash_of(at) == expected)
            if match := next(matches, None):
                found[name], has_matched = match, True
        if not has_matched:
            faults.append(f"{path} is not the data that the runs used, and does not hold it")
    return found, faults
