"""A run's files. Each is replaced whole or appended to, so a kill at any moment loses nothing."""

import json
import math
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from byzlab.core.files import replacing
from byzlab.errors import InputError

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.rounds = path / "rounds.jsonl"
        self.summary = path / "summary.json"
        self.checkpoint = path / "checkpoint.npz"
        self.model = path / "model.npz"
        self.inputs = path / "inputs.json"
        self.traceback = path / "traceback.txt"
        self.tensorboard = path / "tensorboard"
        self.lock = path / ".lock"
        # Holds the time of the latest request, which tells a report the current source version.
        self.requested = path / "requested.txt"

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump({"format_version": FORMAT_VERSION, **config}, sort_keys=False)
        with replacing(self.config) as file:
            file.write(text.encode())

    def read_config(self) -> dict[str, Any]:
        try:
            stored = yaml.safe_load(self.config.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a run's folder: it has no config.yaml") from None
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"cannot read {self.config}: {error}") from error
        if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
            raise InputError(f"{self.config} is not a run's config")
        if stored.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{self.config} was written by a newer byzlab")
        return stored

    def amend_config(self, key: str, value: Any) -> None:
        if (stored := self.read_config()).get(key) != value:
            self.write_config(stored | {key: value})

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        with replacing(self.summary) as file:
            file.write(json_line(summary))

    def read_summary(self) -> dict[str, Any] | None:
        try:
            summary: dict[str, Any] = json.loads(self.summary.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise InputError(f"{self.summary} is damaged: delete it to run again") from error
        return summary

    def mark_requested(self) -> None:
        with replacing(self.requested) as file:
            file.write(f"{time.time()}\n".encode())

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def read_rounds(self) -> Iterator[dict[str, Any]]:
        with self.rounds.open("rb") as file:
            yield from map(json.loads, file)


def headline_of(summary: Mapping[str, Any]) -> str:
    """The name of the run's main metric, which b3707c3 didn't write down."""
    return str(summary.get("headline", "accuracy"))


def json_line(fields: Mapping[str, Any]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **_plain(fields)}).encode() + b"\n"


def _plain(value: Any, key: object = None) -> Any:
    """Strict JSON has no NaN or infinity, so they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(_plain(name)): _plain(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item, key) for item in (sorted(value) if isinstance(value, set) else value)]
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"a log holds numbers, text and lists, not {key!r}'s {type(value).__name__}"
        )
    return None if isinstance(value, float) and not math.isfinite(value) else value
