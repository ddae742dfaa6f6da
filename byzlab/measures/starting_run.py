"""The stored run whose model this one starts from, which a guarantee must take into account."""

from collections.abc import Mapping
from typing import Any

from byzlab.config.composition import Config
from byzlab.core.layout import ModelState
from byzlab.errors import InputError
from byzlab.measures.base import RunView
from byzlab.store.folder import RunFolder
from byzlab.store.pinning import named_file


def starting_run(run: RunView, model: ModelState) -> tuple[Mapping[str, Any], Config] | None:
    """Its summary and config, if `start_from` names one. A false claim to be public is refused."""
    if (path := run.settings.start_from.get("path")) is None:
        return None
    folder = RunFolder(named_file(str(path)).parent)
    summary = folder.read_summary() or {}
    if summary.get("model_sha256") != model.sha256():
        return None
    config = folder.read_config()
    if run.settings.start_from.get("public") and has_same_data(summary, config, run):
        raise InputError("start_from.public is untrue: that run trained on this run's data")
    return summary, config


def has_same_data(summary: Mapping[str, Any], config: Config, run: RunView) -> bool:
    if fingerprint := run.workload.data.dataset.fingerprint:
        return bool(summary["sources"].get("data") == fingerprint)
    return bool(config["dataset"] == run.config["dataset"])
