"""Finding the code, libraries and files behind stored runs, and whether those are still the same.

It imports the user's modules and loads the data, so it runs in a process of its own.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from byzlab.artifacts.anonymiser import texts_in
from byzlab.config.components import resolve
from byzlab.config.composition import Config
from byzlab.config.own_code import admit_modules
from byzlab.config.settings import decisive
from byzlab.core.reach import is_installed, is_machinery
from byzlab.errors import describe
from byzlab.store.dependencies import Dependencies, changes_in
from byzlab.store.libraries import distributions_of
from byzlab.store.sources import is_all_shipped, module_files, source_hashes, targets_of

_OURS = "byzlab.", "hydra_plugins.byzlab_"

_distributions = cache(distributions_of)


@dataclass(frozen=True)
class Stored:
    config: Config
    sources: Mapping[str, str]  # as in its summary; none if it failed
    dependencies: Mapping[str, str]


@dataclass
class Trace:
    """Files and folders are listed by the name under which the run knows them."""

    modules: dict[str, str] = field(default_factory=dict)  # the user's files, by import name
    methods: dict[str, str] = field(default_factory=dict)  # byzlab's rules and attacks
    libraries: dict[str, str] = field(default_factory=dict)
    read: dict[str, Path] = field(default_factory=dict)  # by the user's methods
    data: dict[str, Path] = field(default_factory=dict)
    data_hash: str | None = None
    edited: list[str] = field(default_factory=list)  # what of the user's has changed since
    is_outdated: bool = False  # byzlab or a library has, which leaves `edited` in doubt
    in_script: list[str] = field(default_factory=list)  # parts that no module holds
    import_error: str | None = None
    data_error: str | None = None


def trace_runs(runs: Sequence[Stored], working: Path, import_from: Sequence[Path]) -> list[Trace]:
    from byzlab.artifacts.data_tracing import trace_data

    os.chdir(working)
    sys.dont_write_bytecode = True
    for folder in import_from:
        admit_modules(folder)
    before, traces = set(sys.modules), [Trace() for _ in runs]
    with noting_reads({str(n): decisive(run.config) for n, run in enumerate(runs)}) as on_import:
        for run, trace in zip(runs, traces, strict=True):
            _import_parts(run.config, trace)
    for run, trace in zip(runs, traces, strict=True):
        _trace_code(run, trace)
    trace_data(runs, traces)  # only now, since it may change a module's variables
    imported = dict(_users_modules(sys.modules.keys() - before))
    for run, trace in zip(runs, traces, strict=True):
        if not is_all_shipped(decisive(run.config)):
            trace.modules |= imported
            trace.read |= on_import
    return traces


@contextmanager
def noting_reads(config: Config) -> Iterator[dict[str, Path]]:
    """It is filled with what the config's own code has opened or listed within this."""
    own = [{"_target_": target} for target in targets_of(config)]
    watcher, files = Dependencies({"parts": own}), dict[str, Path]()
    with watcher.watching():
        yield files
    files |= _files_among(watcher.found)


def _import_parts(config: Config, trace: Trace) -> None:
    for target in targets_of(decisive(config)):
        if target.startswith("__main__"):
            trace.in_script.append(target)
        elif not is_all_shipped({"_target_": target}):
            try:
                resolve(target)
            except Exception as error:
                trace.import_error = f"cannot import {target} ({describe(error)})"


def _trace_code(run: Stored, trace: Trace) -> None:
    config = decisive(run.config)
    named = [key.removeprefix("module ") for key in run.dependencies if key.startswith("module ")]
    for name, file in module_files(config, named).items():
        if name.partition(".")[0] == "byzlab":
            trace.methods |= {} if is_machinery(name) else {name: file}
        elif is_installed(file):
            trace.libraries |= _distributions(name.partition(".")[0])
        else:
            trace.modules[name] = file
    trace.read = _files_among(run.dependencies)
    hashes = source_hashes(config)
    for key in (key for key in hashes if run.sources.get(key, hashes[key]) != hashes[key]):
        if is_all_shipped({key: config[key]}):
            trace.is_outdated = True
        elif not any(text in trace.in_script for text in texts_in(config[key])):
            trace.edited.append(f"the code of {key}={config[key].get('name', '...')}")
    # A folder's digest is of its files' times, which a copy changes.
    present = {f"file {name}" for name, file in trace.read.items() if file.is_file()}
    checked = {k: v for k, v in run.dependencies.items() if k in present or k.startswith("module ")}
    trace.edited += (f"the {key}" for key in changes_in(checked))


def _files_among(keys: Iterable[str]) -> dict[str, Path]:
    pairs = (key.partition(" ") for key in keys)
    names = (name for kind, _, name in pairs if kind in ("file", "listing"))
    return {name: Path(name).expanduser().absolute() for name in names}


def _users_modules(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Those that no import statement names, such as the packages between a top and a module."""
    for name in names:
        fields = getattr(sys.modules[name], "__dict__", {})
        file, is_ours = str(fields.get("__file__")), str(fields.get("__name__")).startswith(_OURS)
        if file.endswith(".py") and not (is_ours or is_installed(file)) and Path(file).is_file():
            yield name, file
