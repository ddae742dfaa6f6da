"""Finding run folders and reading them."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import yaml

from byzlab.config.migration import upgraded
from byzlab.config.settings import INCIDENTAL_KEYS
from byzlab.errors import InputError
from byzlab.runs.caveats import Caveat, caveats_of, count_mishaps
from byzlab.runs.folder import FORMAT_VERSION, RunFolder

logger = logging.getLogger(__name__)

Row = dict[str, Any]

OUTPUT_MARKER = ".byzlab-report"  # lies in each folder that a report wrote
_STATUSES = ("finished", "diverged", "failed")
_RUN_FILES = {"config.yaml", "summary.json", "rounds.jsonl"}
_WARNINGS_SHOWN = 5
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    config: Mapping[str, Any]
    settings: Mapping[str, Any]  # by dotted key, without the incidental ones
    summary: Mapping[str, Any]
    requested: float

    @property
    def status(self) -> str:
        return str(self.summary["status"])

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def sources(self) -> Mapping[str, str]:
        return self.summary.get("sources") or {"all": self.summary.get("source_hash", "")}

    @cached_property
    def setup(self) -> frozenset[tuple[str, Any]]:
        """What the seeds of one experiment have in common."""
        return frozenset(self.settings.items()) - {("seed", self.settings.get("seed"))}

    @cached_property
    def caveats(self) -> list[Caveat]:
        if "rounds_skipped" in self.summary or not RunFolder(self.path).rounds.exists():
            return caveats_of(self.summary)
        return caveats_of({**count_mishaps(self.rounds()), **self.summary})  # b3707c3 counted less.

    def rounds(self) -> list[Row]:
        folder = RunFolder(self.path)
        try:
            return list(folder.read_rounds())
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {folder.rounds}: {error}") from error


def read_runs(results_dir: str | Path) -> list[Run]:
    """Every run that has ended, at any depth. Other folders are skipped with a warning."""
    root = Path(results_dir).expanduser()
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    runs, skipped = [], []
    for path in _candidates(root):
        try:
            runs.append(_read(path))
        except (OSError, ValueError, yaml.YAMLError) as error:
            skipped.append(f"skipped {path}: {' '.join(str(error).split())[:200]}")
    for message in skipped[:_WARNINGS_SHOWN]:
        logger.warning(message)
    if len(skipped) > _WARNINGS_SHOWN:
        logger.warning("skipped %d more folders", len(skipped) - _WARNINGS_SHOWN)
    return runs


def flatten(node: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in node.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _candidates(root: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        children[:] = sorted(name for name in children if not name.startswith("."))
        is_root = folder == str(root)
        if {"config.yaml", "summary.json"}.issubset(files):
            children.clear()
            yield Path(folder)
        elif not is_root and OUTPUT_MARKER in files:
            children.clear()
        elif not children and (not is_root or _RUN_FILES.intersection(files)):
            yield Path(folder)


def _read(path: Path) -> Run:
    folder = RunFolder(path)
    if not folder.config.exists():
        raise ValueError("it has no config.yaml, so it is not a run")
    if (summary := folder.read_summary()) is None:
        raise ValueError("it has no summary.json: the run is in progress, or was interrupted")
    config, settings = _parse_config(folder.config.read_text(encoding="utf-8"))
    if not isinstance(summary, dict) or summary.get("status") not in _STATUSES:
        raise ValueError("its summary.json has no known status, so it is not a run")
    for version in (config.get("format_version"), summary.get("format_version")):
        if not isinstance(version, int):
            raise ValueError("it has no format_version, so it is not a run")
        if version > FORMAT_VERSION:
            raise ValueError(f"its format_version is {version}: it needs a newer byzlab")
    if folder.requested.exists():
        requested = float(folder.requested.read_bytes())
    else:
        requested = folder.summary.stat().st_mtime
    return Run(path, config, settings, summary, requested)


def _parse_config(text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parsing dominates loading, and a sweep's configs share most top-level entries."""
    has_anchors = re.search(r"[:-] &\w", text)  # They may tie one entry to another.
    is_upgraded = bool(re.search(r"(?m)^objective:", text))
    config, settings = {}, {}
    for entry in [text] if has_anchors else re.split(r"(?m)^(?=\w)", text):
        nested, flat = _parse_entry(entry, is_upgraded)
        config.update(nested)
        settings.update(flat)
    return config, settings


@lru_cache(maxsize=4096)
def _parse_entry(text: str, is_upgraded: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    nested = yaml.load(text, _LOADER) or {}
    if not isinstance(nested, dict):
        raise ValueError("its config.yaml is not a run's config")
    nested = nested if is_upgraded else upgraded(nested)
    decisive = {k: v for k, v in nested.items() if k not in INCIDENTAL_KEYS | {"format_version"}}
    return nested, {key: _hashable(value) for key, value in flatten(decisive).items()}


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return json.dumps(value, sort_keys=True, default=str) if isinstance(value, dict) else value
