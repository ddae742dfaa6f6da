"""The files that a run's data came from, and whether they still give that data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import torch

from byzlab.artifacts.configs import runnable
from byzlab.artifacts.tracing import Stored, Trace, noting_reads
from byzlab.config.components import build, call, parameters_of
from byzlab.config.composition import Config
from byzlab.config.settings import Settings, digest
from byzlab.data.download import find, resolve_data_dir
from byzlab.errors import InputError, describe
from byzlab.runs.assembly import assemble
from byzlab.runs.workloads import load_data
from byzlab.store.pinning import named_file, pinned
from byzlab.store.sources import is_all_shipped

_FOLDER_OR_HUB = "pretrained", "tokenizer"
_DECIDE_DATA = "dataset", "objective", "model", "resources", "data_dir"


def trace_data(runs: Sequence[Stored], traces: Sequence[Trace]) -> None:
    known: dict[str, Trace] = {}
    for run, trace in zip(runs, traces, strict=True):
        if not run.sources:
            continue
        key = digest([run.sources.get("data"), *map(run.config.get, _DECIDE_DATA)])
        if key not in known:
            known[key] = _loaded(run)
        data, models = known[key], dict(_pinned_files(run.config))
        trace.data, trace.data_hash = data.data | models, data.data_hash
        trace.data_error, trace.edited = data.data_error, trace.edited + data.edited
        if all(file.is_file() for file in models.values()):
            try:
                pinned(run.config)
            except InputError:
                trace.edited.append(f"the file {' or '.join(models)}")


def values_hash(config: Config) -> str | None:
    """Of the dataset as it is loaded. A public one has none in a run's summary."""
    dataset = load_data(call(Settings, config, ""), torch.device("cpu"))[1]
    return dataset.fingerprint or dataset.fingerprinted().fingerprint


def _loaded(run: Stored) -> Trace:
    config = runnable(run.config, device="cpu", data_dir=run.config.get("data_dir"))
    data_dir = resolve_data_dir(config["data_dir"])
    trace = Trace(data=dict(_named_files(config, data_dir)))
    try:
        trace.data_hash = values_hash(config)
        if not is_all_shipped(config["dataset"]):
            trace.data = _read_by_loader(config, data_dir) | trace.data
        resources = run.config["resources"].get("sha256")
        if resources or run.sources.get("data", trace.data_hash) != trace.data_hash:
            with closing(assemble(config)) as built:  # A model may add to the data's hash.
                if built.workload.data.dataset.fingerprint != run.sources.get("data"):
                    trace.edited.append(f"the data of dataset={config['dataset'].get('name')}")
                if built.config["resources"].get("sha256") != resources:
                    trace.edited.append("the file in resources.path")
    except Exception as error:
        trace.data_error = describe(error)
    return trace


def _named_files(config: Config, data_dir: Path) -> Iterator[tuple[str, Path]]:
    """A run's dependencies leave these out, since each has a hash of its own."""
    is_users = not is_all_shipped(config["dataset"])
    for group in ("dataset", "model", "resources"):
        for key, value in parameters_of(config[group]).items():
            is_required = key.endswith("path") and is_all_shipped(config[group])
            if is_required or key in _FOLDER_OR_HUB or (is_users and group == "dataset"):
                for name in value if isinstance(value, list) else [value]:
                    if isinstance(name, str) and name:
                        file = _found(name, data_dir)
                        if is_required or file.exists():
                            yield name, file


def _found(name: str, data_dir: Path) -> Path:
    with suppress(InputError):
        return find(name, data_dir).absolute()
    return Path(name).expanduser().absolute()


def _pinned_files(node: Any) -> Iterator[tuple[str, Path]]:
    if isinstance(node, Mapping):
        if node.get("file_sha256") and (path := node.get("path")):
            yield path, named_file(path).absolute()
        for child in node.values():
            yield from _pinned_files(child)


def _read_by_loader(config: Config, data_dir: Path) -> dict[str, Path]:
    """What lies under `data_dir` is the loader's to download, or the reviewer's to put there."""
    offered = {"data_dir": data_dir, "numeric_labels": False, "predicts_tokens": False}
    with noting_reads(config) as files, suppress(InputError):
        made = build(config["dataset"], "dataset", **offered)
        files |= {
            str(file): file.absolute()
            for file in getattr(made, "files", None) or ()
            if isinstance(file, Path)
        }
    return {n: file for n, file in files.items() if not file.is_relative_to(data_dir.absolute())}
