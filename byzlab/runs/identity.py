"""A run's name: the same settings and source give the same folder."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from byzlab.config.settings import INCIDENTAL_KEYS
from byzlab.runs.sources import source_hashes


@dataclass(frozen=True)
class Identity:
    settings_hash: str
    source_hash: str
    sources: dict[str, str]  # by config key
    folder: Path


def identify(config: Mapping[str, Any], data_fingerprint: str | None = None) -> Identity:
    decisive = {key: value for key, value in config.items() if key not in INCIDENTAL_KEYS}
    sources = source_hashes(decisive)
    if data_fingerprint is not None:
        sources["data"] = data_fingerprint
    settings_hash, source_hash = _digest(decisive)[:12], _digest(sources)[:8]
    names = (str(config[group].get("name")) for group in ("dataset", "aggregator", "attack"))
    label = "-".join(re.sub(r"\W", "_", name)[:40] for name in names)
    folder = (
        Path(str(config["results_dir"])).expanduser() / f"{label}-{settings_hash}-{source_hash}"
    )
    return Identity(settings_hash, source_hash, sources, folder)


def _digest(value: Any) -> str:
    return sha256(json.dumps(_canonical(value)).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    """Key order doesn't count, and 1.0 is 1. The order of `pre` lives in its name."""
    if isinstance(value, Mapping):
        return {str(key): _canonical(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
