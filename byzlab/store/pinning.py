"""Files that settings name, pinned by their hashes so that an edited one gives a new run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from byzlab.core.files import sha256_of
from byzlab.errors import InputError
from byzlab.store.folder import RunFolder

_KEY = "file_sha256"


def named_file(path: str) -> Path:
    """A run's folder stands for its final model."""
    file = Path(path).expanduser()
    return RunFolder(file).model if file.is_dir() else file


def pinned(node: Any) -> Any:
    """With the hash of `path` in each node that has the key `file_sha256`."""
    if not isinstance(node, Mapping):
        return node
    result = {key: pinned(value) for key, value in node.items()}
    if _KEY in node and node.get("path") is not None:
        file = named_file(str(node["path"]))
        try:
            result[_KEY] = sha256_of(file)[:12]
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from error
        if node[_KEY] not in (None, result[_KEY]):
            raise InputError(f"{file} is not the file that this run began with")
    return result
