"""The folders that hold a user's own options and modules."""

import sys
from pathlib import Path

from byzlab.errors import InputError


def admit_modules(folder: Path) -> None:
    # Last on the path, so that a user's own select.py or copy.py can't displace a library's.
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def own_folder(config_dir: str | Path | None) -> Path | None:
    folder = None if config_dir is None else Path(config_dir).expanduser().resolve()
    if folder is not None and not folder.is_dir():
        raise InputError(f"the config folder {folder} does not exist")
    return folder
