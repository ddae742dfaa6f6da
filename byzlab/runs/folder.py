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
        self.traceback = path / "traceback.txt"
        self.tensorboard = path / "tensorboard"
        self.lock = path / ".lock"
        # Holds the time of the latest request, which tells a report the current source version.
        self.requested = path / "requested.txt"

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump({"format_version": FORMAT_VERSION, **config}, sort_keys=False)
        with replacing(self.config) as file:
            file.write(text.encode())

    def amend_config(self, key: str, value: Any) -> None:
        if (stored := yaml.safe_load(self.config.read_bytes())).get(key) != value:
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


def json_line(fields: Mapping[str, Any]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **_plain(fields)}).encode() + b"\n"


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
