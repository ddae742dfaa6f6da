"""A run's name: the same settings and source give the same folder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from byzlab.config.settings import decisive, digest, settings_hash
from byzlab.store.dependencies import outdated
from byzlab.store.folder import RunFolder
from byzlab.store.sources import source_hashes


@dataclass(frozen=True)
class Identity:
    settings_hash: str
    source_hash: str
    sources: dict[str, str]  # by config key
    folder: Path


def identify(config: Mapping[str, Any], data_fingerprint: str | None = None) -> Identity:
    sources = source_hashes(decisive(config))
    if data_fingerprint is not None:
        sources["data"] = data_fingerprint
    settings, source = settings_hash(config), digest(sources)[:8]
    names = (str(config[group].get("name")) for group in ("dataset", "aggregator", "attack"))
    label = "-".join(re.sub(r"\W", "_", name)[:40] for name in names)
    parent = Path(str(config["results_dir"])).expanduser()
    while changes := outdated(RunFolder(folder := parent / f"{label}-{settings}-{source}")):
        source = digest([source, changes])[:8]
    return Identity(settings, source, sources, folder)
