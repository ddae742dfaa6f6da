"""A run's files. Each is replaced whole or appended to, so a kill at any moment loses nothing."""

import codecs
import json
import math
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from byzlab.config.documents import (
    MOST_BYTES,
    YAML_DUMPER,
    YAML_LOADER,
    check_depth,
    check_yaml,
    reason_of,
)
from byzlab.config.settings import settings_hash
from byzlab.core.files import replacing
from byzlab.errors import Damaged, InputError
from byzlab.store.migrations import FORMAT_VERSION, migrated_config, migrated_summary

LINE_FORMAT = 1  # of a log's rows, and of other records of one line

_STATUSES = ("finished", "diverged", "failed")
_SUMMARY_TYPES = {
    **dict.fromkeys(("rounds", "rounds_skipped", "rounds_idle", "replies_missing"), (int,)),
    **dict.fromkeys(("headline", "settings_hash", "source_hash", "error"), (str,)),
    **dict.fromkeys(("sources", "roles", "metric_info", "environment"), (dict,)),
    **dict.fromkeys(("byzantine", "thinned_for"), (list,)),
    "seconds": (int, float),
}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.rounds = path / "rounds.jsonl"
        self.summary = path / "summary.json"
        self.checkpoint = path / "checkpoint.npz"
        self.continuation = path / "continuation.npz"  # the state before the last round
        self.model = path / "model.npz"
        self.personal_models = path / "personal_models.npz"
        self.inputs = path / "inputs.json"
        self.dependencies = path / "dependencies.json"
        self.traceback = path / "traceback.txt"
        self.tensorboard = path / "tensorboard"
        self.lock = path / ".lock"
        # Holds the time of the latest request, which tells a report the current source version.
        self.requested = path / "requested.txt"

    def write_config(self, config: Mapping[str, Any]) -> None:
        fields = {"format_version": FORMAT_VERSION, **config}
        text = yaml.dump(fields, Dumper=YAML_DUMPER, sort_keys=False)
        with replacing(self.config) as file:
            file.write(text.encode())

    def read_config(self) -> dict[str, Any]:
        """As today's code would have written it. Its nodes are shared, and must not be changed."""
        stored = self._stored_config()
        return migrated_config(stored, stored.pop("format_version"))

    def stored_settings_hash(self) -> str:
        stored = self._stored_config()
        del stored["format_version"]
        return settings_hash(stored)

    def amend_config(self, key: str, value: Any) -> None:
        if (stored := self._stored_config()).get(key) != value:
            self.write_config(stored | {key: value})

    def _stored_config(self) -> dict[str, Any]:
        try:
            stored = _parsed(self.config.read_bytes().decode("utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a run's folder: it has no config.yaml") from None
        except OSError as error:
            raise InputError(f"cannot read {self.config}: {error.strerror}") from error
        except (ValueError, yaml.YAMLError) as error:
            raise Damaged(self.config, reason_of(error)) from error
        if not isinstance(stored.get("format_version"), int):
            raise Damaged(self.config, "it has no format_version, so it is not a run's config")
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.config} was written by a newer byzlab")
        return stored

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        with replacing(self.summary) as file:
            file.write(json_line({**summary, "format_version": FORMAT_VERSION}))

    def read_summary(self) -> dict[str, Any] | None:
        try:
            summary: dict[str, Any] = json.loads(self.summary.read_bytes())
            check_depth(summary)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(f"cannot read {self.summary}: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise Damaged(self.summary, reason_of(error)) from error
        if not isinstance(summary, dict) or summary.get("status") not in _STATUSES:
            raise Damaged(self.summary, "it has no known status, so it is not a run's summary")
        if not isinstance(summary.get("format_version"), int):
            raise Damaged(self.summary, "it has no format_version")
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.summary} was written by a newer byzlab")
        summary = migrated_summary(summary, summary["format_version"], self.read_rounds)
        if (fault := _fault_in(summary)) is not None:
            raise Damaged(self.summary, fault)
        return summary

    def mark_requested(self) -> None:
        with replacing(self.requested) as file:
            file.write(f"{time.time()}\n".encode())

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def set_aside(self) -> Path:
        """Move the files to where no report looks. The lock stays, since its holder calls this."""
        kept = self.path.parent / ".damaged" / f"{self.path.name}-{time.time_ns()}"
        kept.mkdir(parents=True)
        # The summary goes first, so that a kill halfway leaves a run that hasn't ended.
        for path in sorted(self.path.iterdir(), key=lambda path: path != self.summary):
            if path != self.lock:
                shutil.move(path, kept)
        return kept

    def log_lines(self) -> Iterator[bytes]:
        """The lines as they were written, even if an editor or git has saved them since."""
        try:
            with self.rounds.open("rb") as file:
                for line in file:
                    if text := line.removeprefix(codecs.BOM_UTF8).strip():
                        yield text + b"\n"
        except FileNotFoundError:
            raise Damaged(self.rounds) from None

    def read_rounds(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self.log_lines(), start=1):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = error.msg if isinstance(error, json.JSONDecodeError) else reason_of(error)
                raise Damaged(self.rounds, f"line {number}: {reason}") from error
            if not isinstance(row, dict):
                raise Damaged(self.rounds, f"line {number} is not a round")
            yield row

    def keep_rounds(self, count: int) -> None:
        """Cut the log back to a checkpoint."""
        with replacing(self.rounds) as file:
            file.writelines(islice(self.log_lines(), count))


def _fault_in(summary: Mapping[str, Any]) -> str | None:
    kinds: dict[str, tuple[type, ...]] = {**_SUMMARY_TYPES}
    if summary["status"] != "failed":
        kinds[headline := str(summary.get("headline", "headline"))] = (int, float, type(None))
        for name in {"rounds", headline}.difference(summary):
            return f"it has no `{name}`"
    wrong = (name for name in kinds if not isinstance(summary.get(name), kinds[name]))
    return next((f"`{name}` is of the wrong type" for name in wrong if name in summary), None)


def _parsed(text: str) -> dict[str, Any]:
    """Parsing dominates a report's loading, and a sweep's configs share most top-level entries."""
    is_whole = re.search(r"[:-] &\w", text) or len(text) > MOST_BYTES  # Anchors tie entries.
    entries = [text] if is_whole else re.split(r"(?m)^(?=\w)", text)
    return {key: value for entry in entries for key, value in _parsed_entry(entry).items()}


@lru_cache(maxsize=4096)
def _parsed_entry(text: str) -> dict[str, Any]:
    check_yaml(text)
    if not isinstance(stored := yaml.load(text, YAML_LOADER) or {}, dict):
        raise ValueError("it is not a run's config")
    return stored


def json_line(fields: Mapping[str, Any]) -> bytes:
    row = {"format_version": LINE_FORMAT, **fields}
    try:  # Most rows are plain already, and walking one takes as long as a small round.
        text = json.dumps(row, allow_nan=False, default=_plain)
    except (TypeError, ValueError):
        text = json.dumps(_plain(row))
    return text.encode() + b"\n"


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
