"""Hashes of the code that a run uses, so that an edited defence never gets an old result."""

import ast
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from importlib.machinery import PathFinder
from itertools import filterfalse
from pathlib import Path
from typing import Any

from byzlab.config.aliases import (
    ADVERSARY,
    CLIENT,
    DEFENCE,
    ROOT_MODULES,
    current_name,
    own_name,
    root_file,
    users_spec,
)
from byzlab.config.components import resolve
from byzlab.core.edits import patches
from byzlab.core.reach import is_installed
from byzlab.store.libraries import NUMERICAL, versions_of
from byzlab.store.loaded_code import describe_loaded, was_loaded_from
from byzlab.store.outlines import outline_of

logger = logging.getLogger(__name__)

_OWN_PACKAGES = frozenset({"byzlab"})
# These read settings and show results, so their versions decide nothing.
_PLUMBING = {"filelock", "grpc", "hydra", "omegaconf", "platformdirs", "pooch", "pydantic", "rich"}
_PLUMBING |= {"matplotlib", "tensorboard", "threadpoolctl", "tqdm", "yaml"}
# Extras count only for the parts that use them, or installing one would outdate every run.
_EXTRAS = {
    "byzlab.aggregators.dp_fedavg": ["opacus"],
    "byzlab.algorithms.dp_sgd": ["opacus"],
    "byzlab.models.pretrained": ["peft", "transformers"],
}
# How configs are composed, and results stored and shown, has no bearing on their values.
_NOT_FOLLOWED = ("byzlab.config.composition", "byzlab.report", "byzlab.runs.api")


@dataclass
class _Source:
    digest: str
    imports: frozenset[str]
    loaded_as: object  # the module's spec, which a reload replaces
    origin: str
    modified: int


_seen: dict[str, _Source] = {}
# What sets of byzlab's own modules import, which stands until one of those files changes.
_own_closures: dict[frozenset[str], dict[str, _Source]] = {}
_in_closures: dict[str, _Source] = {}
# Hashes of a user's variables as runs have left them, with the hash from before those runs.
_before_runs: dict[str, str] = {}
_left_by_rounds: set[str] = set()


def source_hashes(config: Mapping[str, Any]) -> dict[str, str]:
    """For each top-level key that names code, a hash of that code and of what it imports.

    Comments, docstrings and formatting don't count, and a library counts by its version.
    """
    return {key: _hash(files, in_memory) for key, in_memory, files in _gather(config)}


def modules_of(config: Mapping[str, Any]) -> set[str]:
    """Those that `source_hashes` covers."""
    return set(module_files(config))


def module_files(config: Mapping[str, Any], more: Sequence[str] = ()) -> dict[str, str]:
    """The file of each such module, and of each that `module_hash` covers for `more`."""
    closures = [files for _, _, files in _gather(config)]
    closures += (_closure(frozenset({name}), _source, frozenset()) for name in more)
    return {name: source.origin for files in closures for name, source in files.items()}


def module_hash(name: str) -> str | None:
    """Of one module and what it imports; None if it has no file and no version."""
    return _hash(files) if (files := _closure(frozenset({name}), _source, frozenset())) else None


@contextmanager
def discounting_own_changes(config: Mapping[str, Any], plays: bool = False) -> Iterator[bool]:
    """What a run writes to a user's globals and classes is no edit, and gives no new name.

    It yields whether they still hold what the rounds of an earlier run left there.
    """
    parts = users_code(config)
    before = list(map(_variables, parts))
    try:
        yield not _left_by_rounds.isdisjoint(before)
    finally:
        for first, last in zip(before, map(_variables, parts), strict=True):
            if last != (origin := _before_runs.get(first, first)) and last != first:
                _before_runs[last] = origin
                _left_by_rounds.update([last] * plays)


def is_all_shipped(config: Mapping[str, Any]) -> bool:
    """Whether the config names no code of a user's."""
    return all(map(_is_shipped, targets_of(dict(config))))


def users_code(config: Mapping[str, Any]) -> list[Any]:
    """The classes and functions of a user's that it names, as far as they can be imported."""
    found = []
    for target in filterfalse(_is_shipped, targets_of(dict(config))):
        with suppress(Exception):  # Building the part reports it.
            found.append(resolve(target))
    return found


def _is_shipped(target: str) -> bool:
    return current_name(target).partition(".")[0] in _OWN_PACKAGES | NUMERICAL


def targets_of(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from targets_of(child)


def _hash(files: Mapping[str, _Source], in_memory: Sequence[str] = ()) -> str:
    return _digest(" ".join(sorted([*in_memory, *(file.digest for file in files.values())])))[:12]


def _variables(part: Any) -> str:
    return describe_loaded([part], "").variables


def _gather(config: Mapping[str, Any]) -> Iterator[tuple[str, list[str], dict[str, _Source]]]:
    """Each key that names code, with hashes of what is only in memory, and with its files."""
    targets = {key: list(targets_of(node)) for key, node in config.items()}
    targets["wiring"] += "byzlab.runs.assembly.assemble", ADVERSARY, DEFENCE, CLIENT
    read = cache(_source)  # Most parts import the same modules.
    if not all(_is_current(name, source) for name, source in _in_closures.items()):
        _own_closures.clear()
        _in_closures.clear()
    for key, names in targets.items():
        if names:
            digests, homes, used = _in_memory(names)
            packages = frozenset(home.partition(".")[0] for home in homes)
            yield key, digests, _closure(frozenset(homes + used), read, packages)


def _in_memory(targets: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """Hashes, the modules that hold these parts, and others that a notebook's parts use."""
    digests: list[str] = []
    homes: list[str] = []
    used: list[str] = []
    for target in targets:
        homes.append(target.replace(":", ".").rpartition(".")[0])
        if "torch" not in sys.modules and _is_shipped(target):
            continue  # It isn't loaded, and so is as its file says.
        try:
            part = resolve(target)
        except Exception:
            continue  # Building the part reports this; a failed cell still needs a name.
        digests += _patches(part)
        homes.append(getattr(part, "__module__", None) or homes[-1])
        if not _is_shipped(target):
            loaded = describe_loaded([part], "__main__")
            digests.append(_before_runs.get(loaded.variables, loaded.variables))
            if "__main__" in homes[-2:]:  # A notebook has no file, and a script's holds its calls.
                digests.append(loaded.code)
                used += loaded.modules
    return digests, homes, used


def _closure(
    modules: frozenset[str], read: Callable[[str, bool], _Source | None], holders: frozenset[str]
) -> dict[str, _Source]:
    """The modules' files, and all that they import. `holders` are the packages of the parts."""
    if modules in _own_closures:
        return _own_closures[modules]
    packages = _OWN_PACKAGES | holders
    waiting = {*modules, *(extra for name in modules for extra in _EXTRAS.get(name, ()))}
    found, visited, met = {}, {"__main__"}, set(waiting)
    while waiting:
        if (name := current_name(waiting.pop())) not in visited:
            visited.add(name)
            top = name.partition(".")[0]
            # Importing a module runs every package above it. Ours only re-export.
            waiting.add(top if top == "byzlab" else name.rpartition(".")[0] or top)
            if source := read(name, top in packages):
                found[name] = source
                waiting |= source.imports - met
                met |= source.imports
    if all(
        name.startswith("byzlab.") for name in modules
    ):  # What a user's file imports depends on the path.
        _own_closures[modules] = found
        _in_closures.update(found)
    return found


def _is_current(name: str, source: _Source) -> bool:
    try:
        is_as_read = os.stat(source.origin).st_mtime_ns == source.modified  # noqa: PTH116
    except OSError:
        return False
    return is_as_read and getattr(sys.modules.get(name), "__spec__", None) is source.loaded_as


def _patches(part: Any) -> list[str]:
    """A hash of each method that was replaced in memory, and of each setting in a class of ours.

    Other attributes of a user's own class are as likely to be counters.
    """
    if not isinstance(part, type):
        return []
    is_ours = own_name(part.__module__).startswith("byzlab.")
    return [
        name + "".join(describe_loaded([value], _home_of(value))[:2])
        for name, value in patches(part).items()
        if is_ours or callable(value)
    ]


def _home_of(value: Any) -> str:
    return getattr(value, "__module__", None) or "__main__"


def _source(name: str, is_followed: bool) -> _Source | None:
    """A library is its top module's version. None for a name that is no Python file.

    `is_followed` says that its package is byzlab or holds a part, wherever it is installed.
    """
    top = name.partition(".")[0]
    is_standard = top in sys.stdlib_module_names or top in _PLUMBING
    if (is_standard and not is_followed) or name.startswith(_NOT_FOLLOWED):
        return None
    # A namespace, such as `google`, has no file: the library is the package below it.
    library = top if _locate(top)[0] else ".".join(name.split(".")[:2])
    is_library = top in NUMERICAL or (not is_followed and is_installed(_locate(library)[0] or ""))
    origin = None if is_library and name != library else _locate(name)[0]
    if origin is None or not (is_library or origin.endswith(".py")):
        return None
    spec, known = getattr(sys.modules.get(name), "__spec__", None), _seen.get(name)
    try:
        modified = Path(origin).stat().st_mtime_ns
        is_unedited = known is not None and (known.origin, known.modified) == (origin, modified)
        if known and is_unedited and known.loaded_as is None and (is_library or top == "byzlab"):
            known = _seen[name] = replace(known, loaded_as=spec)  # imported since it was read
        elif known is None or known.loaded_as is not spec or not (spec or is_unedited):
            if is_library and (versions := versions_of(top)):
                known = _seen[name] = _Source(
                    _digest(versions), frozenset(), spec, origin, modified
                )
            else:
                known = _seen[name] = _read(name, Path(origin), modified)
        elif known.modified != modified:
            # The hash stays that of the code in memory, which is the code that runs.
            known.modified = modified
            _warn_of_edit(origin)
    except (OSError, SyntaxError):  # deleted, or in the middle of an edit
        pass
    return known


def _read(name: str, path: Path, modified: int) -> _Source:
    source, module = path.read_bytes(), sys.modules.get(name)
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    digest, imports = outline_of(source, path, package)
    if module is not None and not was_loaded_from(module, ast.parse(source)):
        _warn_of_edit(str(path))
        public = [value for key, value in vars(module).items() if not key.startswith("__")]
        loaded = describe_loaded(public, name)
        digest, imports = _digest(digest + loaded.code + loaded.variables), imports + loaded.modules
    if name.startswith("byzlab."):
        imports = [other for other in imports if not other.startswith(("opacus", "flwr"))]
    spec = getattr(module, "__spec__", None)
    return _Source(digest, frozenset(imports), spec, str(path), modified)


def _warn_of_edit(path: str) -> None:
    logger.warning("%s changed after it was imported: reload it or restart to use the edit", path)


def _locate(name: str) -> tuple[str | None, Sequence[str]]:
    """A module's file and its submodules' folders, found without importing anything."""
    if (module := sys.modules.get(name)) is not None:
        return vars(module).get("__file__"), vars(module).get("__path__", ())
    parent, _, child = name.rpartition(".")
    if parent == "byzlab" and child in ROOT_MODULES:
        file = root_file(child)
        return str(file), [str(file.parent)] if file.stem == "__init__" else []
    folders = _locate(parent)[1] if parent else sys.path
    spec = users_spec(name) if name in ROOT_MODULES else PathFinder.find_spec(child, list(folders))
    if spec is None:
        return None, ()
    return spec.origin, list(spec.submodule_search_locations or ())


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
