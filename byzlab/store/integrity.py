"""Checking a run's files against its summary."""

import zipfile
import zlib
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from byzlab.errors import Damaged
from byzlab.store.folder import RunFolder


def check_folder(folder: RunFolder, summary: Mapping[str, Any]) -> None:
    """Raise `Damaged` unless every file of a run that has ended is as the run left it."""
    for name in ("seconds", "byzantine", "sources", "settings_hash"):
        if name not in summary:
            raise Damaged(folder.summary, f"it has no `{name}`")
    if not folder.config.exists():
        raise Damaged(folder.config)
    check_config(folder, summary["settings_hash"])
    check_log(folder, summary)
    if "thinned_for" not in summary:  # An export has no model.
        _check_model(folder)


def check_config(folder: RunFolder, expected_hash: str) -> None:
    if folder.stored_settings_hash() != expected_hash:
        raise Damaged(folder.config, "it does not hold the settings that the run was made with")


def check_log(folder: RunFolder, summary: Mapping[str, Any]) -> None:
    count, digest = log_digest(folder)
    if count != summary["rounds"] and "thinned_for" not in summary:
        raise Damaged(folder.rounds, f"it has {count} of the run's {summary['rounds']} rounds")
    if summary.get("rounds_sha256", digest) != digest:
        raise Damaged(folder.rounds, "it is not the log that summary.json was written for")


def log_digest(folder: RunFolder) -> tuple[int, str]:
    """The number of lines and their hash, whatever a checkout has done to their endings."""
    count, digest = 0, sha256()
    for line in folder.log_lines():
        count += 1
        digest.update(line)
    return count, digest.hexdigest()


def _check_model(folder: RunFolder) -> None:
    try:
        with zipfile.ZipFile(folder.model) as arrays:
            broken = arrays.testzip()
    except FileNotFoundError:
        raise Damaged(folder.model) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError) as error:
        raise Damaged(folder.model, str(error)) from error
    if broken is not None:
        raise Damaged(folder.model, f"{broken} fails its checksum")
