"""What a user's code turns out to read: files, the environment, and modules that it finds by name.

A run's name can't hold these, since only running shows them. So its folder lists them, and is used
again only while they are unchanged.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from byzlab.config.aliases import ROOT
from byzlab.config.settings import decisive, digest
from byzlab.core.files import replacing, sha256_of
from byzlab.core.reach import Reach, is_code, is_installed, is_machinery, names_of, texts_of
from byzlab.errors import Damaged
from byzlab.store.folder import RunFolder
from byzlab.store.sources import is_all_shipped, module_hash, modules_of

Digests = dict[str, str]  # by a kind and a name, as in "file scale.txt"

UNREPEATABLE = "state left by an earlier run"

_HASHED_ELSEWHERE = "dataset", "resources", "transport"
_MOST_FILES_LISTED = 100_000
_IMPORTERS = {"import_module", "__import__", "resolve_name", "locate", "modules", "instantiate"}
_IMPORTERS |= {"get_class", "get_method", "get_object", "create"}
_READS_ARGUMENTS = {"argv", "parse_args", "parse_known_args"}
_PACKAGE, _LOADERS = str(ROOT / "byzlab") + os.sep, str(ROOT / "byzlab" / "data") + os.sep

_KINDS = {"open": "file", "os.listdir": "listing", "os.scandir": "listing"}  # by audit event

_watchers: list["Dependencies"] = []
# A cached function reads only in the first run of a process, but the later ones rest on that too.
_read_under_cache: Digests = {}


class Dependencies:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config, self._is_shipped = decisive(config), is_all_shipped(config)
        nodes = (node for key, node in self._config.items() if key not in _HASHED_ELSEWHERE)
        self.found = {key: _now(key) for node in nodes for key in _named_files(node)}
        self.outputs: set[str] = set()  # the files that it writes, which are no inputs

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note the files that a user's code opens within this."""
        if not self._is_shipped:
            _install_hook()
        _watchers.append(self)
        try:
            yield
        finally:
            _watchers.remove(self)

    def note(self, key: str) -> None:
        if key not in self.found:
            self.found[key] = ""  # Hashing a file opens it again.
            self.found[key] = _now(key)

    def note_output(self, path: str) -> None:
        self.outputs.add(os.path.realpath(path))

    def forbid_reuse(self) -> None:
        self.found[UNREPEATABLE] = "yes"

    def take_over(self, folder: RunFolder, outputs: Iterable[str]) -> list[str]:
        """Add those of the rounds before a checkpoint, and name the ones that have changed."""
        self.outputs.update(outputs)
        earlier = read_dependencies(folder)
        self.found = earlier | self.found
        if changed := [key for key in changes_in(earlier) if key != UNREPEATABLE]:
            self.forbid_reuse()
        return changed

    def write(self, folder: RunFolder, methods: object) -> Digests:
        """`methods` are the run's parts, which may have come to hold classes from anywhere."""
        if not self._is_shipped:
            reach = Reach(methods)
            self.found = {key: _now(key) for key in self._named_in_code(reach)} | self.found
            if any(
                hasattr(value, "cache_info") for value in reach.objects.values() if is_code(value)
            ):
                self.found = _read_under_cache | self.found
        found = {key: value for key, value in self.found.items() if not self._is_output(key)}
        if found:
            with replacing(folder.dependencies) as file:
                file.write(json.dumps(found, indent=1).encode())
        else:
            folder.dependencies.unlink(missing_ok=True)
        return found

    def _is_output(self, key: str) -> bool:
        kind, _, name = key.partition(" ")
        inside = os.path.realpath(name) + os.sep
        return kind in _KINDS.values() and any(
            (path + os.sep).startswith(inside) for path in self.outputs
        )

    def _named_in_code(self, reach: Reach) -> Iterator[str]:
        modules = {_module_of(value) for value in reach.objects.values()}
        paths = [str(value) for value in reach.objects.values() if isinstance(value, Path)]
        paths += (v for place in reach.places for v in place.read().values() if type(v) is str)
        yield from _named_files(paths)
        for function in (f for f in reach.functions if not f.__module__.startswith("byzlab.")):
            names, beside = names_of(function.__code__), Path(function.__code__.co_filename).parent
            texts = [
                text
                for text in texts_of(function.__code__)
                if "\n" not in text and "\0" not in text
            ]
            yield from _named_files([*texts, *(str(beside / text) for text in texts)])
            if names & _READS_ARGUMENTS:
                yield "arguments"
            if names & _IMPORTERS:  # Any module that is loaded may be the one.
                modules |= {n for n, module in list(sys.modules.items()) if _is_users(module)}
        for name in sorted(modules - modules_of(self._config) - {"__main__"}):
            is_named_for = is_machinery(name) or name.partition(".")[0] in ("torch", "numpy")
            if not is_named_for and module_hash(name):
                yield f"module {name}"


def outdated(folder: RunFolder) -> Digests:
    """Today's digests of the dependencies that have changed, if that rules the folder out."""
    changed = changes_in(read_dependencies(folder))
    # A cluster sets other variables for each job, which would keep a long run from ever ending.
    is_under_way = folder.checkpoint.exists() and not folder.summary.exists()
    is_environment = all(key.startswith("variable ") for key in changed)
    return {} if is_under_way and is_environment else changed


def changes_in(digests: Mapping[str, str]) -> Digests:
    now = {key: _now(key) for key in digests}
    return {key: value for key, value in now.items() if value != digests[key]}


def summary_fields(digests: Digests) -> tuple[Digests, Digests]:
    """The versions of files and modules, and of variables, under names that give no path away."""
    sources, environment = {}, {}
    for key, value in digests.items():
        kind, _, name = key.partition(" ")
        if kind == "file":
            sources[f"file {Path(name).name} ({digest(name)[:4]})"] = value
        elif kind == "module":
            sources[key] = value
        elif kind == "variable":
            environment[name] = value
    return sources, environment


def read_dependencies(folder: RunFolder) -> Digests:
    try:
        return {str(k): v for k, v in json.loads(folder.dependencies.read_bytes()).items()}
    except OSError:
        return {}
    except (ValueError, AttributeError) as error:
        raise Damaged(folder.dependencies, "it is no JSON object: delete the folder") from error


def _now(key: str) -> str:
    kind, _, name = key.partition(" ")
    if kind == "file":
        return _file_hash(Path(name).expanduser())
    if kind == "module":
        return module_hash(name) or ""
    if kind == "listing":
        return digest(sorted(os.listdir(name)) if os.path.isdir(name) else None)[:12]  # noqa: PTH112, PTH208
    return digest({"variable": os.environ.get(name), "arguments": sys.argv[1:]}.get(kind))[:12]


def _file_hash(path: Path) -> str:
    """A folder counts by its files' names, sizes and times."""
    with suppress(OSError):
        if path.is_dir():
            files = sorted(islice(path.rglob("*"), _MOST_FILES_LISTED))
            stamps = ((file, file.stat()) for file in files if file.is_file())
            return digest([[str(file), s.st_size, s.st_mtime_ns] for file, s in stamps])[:12]
        if path.is_file():
            return sha256_of(path)[:12]
    return ""


def _named_files(node: Any, is_users: bool = False) -> Iterator[str]:
    """Libraries written in C open files unseen, so any parameter that names one counts."""
    if isinstance(node, dict) and "file_sha256" not in node:
        is_users = not is_all_shipped(node) if "_target_" in node else is_users
        for name, value in node.items():
            if name not in ("name", "_target_"):
                yield from _named_files(value, is_users)
    elif isinstance(node, list):
        for value in node:
            yield from _named_files(value, is_users)
    elif isinstance(node, str) and node:
        path = os.path.expanduser(node)  # noqa: PTH111
        if os.path.isfile(path) or (is_users and os.path.isdir(path)):  # noqa: PTH112, PTH113
            yield f"file {node}"


def _module_of(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value if is_code(value) else type(value), "__module__", "builtins"))


def _is_users(module: object) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and not is_installed(file)


@cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _KINDS and _watchers and isinstance(arguments[0], str | os.PathLike):
            path = os.fspath(arguments[0])
            if _is_users_call(sys._getframe(1)) and not _is_incidental(path):
                if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
                    for watcher in _watchers:
                        watcher.note_output(path)
                else:
                    _note(f"{_KINDS[event]} {path}", sys._getframe(1))

    def look_up(environment: Any, name: str) -> Any:
        """Reading a variable raises no event."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        file = frame.f_code.co_filename
        if (
            _watchers
            and isinstance(name, str)
            and not (is_installed(file) or file.startswith(_PACKAGE))
        ):
            _note(f"variable {name}", frame)
        return plain_look_up(environment, name)

    sys.addaudithook(hook)
    plain_look_up = type(os.environ).__getitem__
    type(os.environ).__getitem__ = look_up  # type: ignore[method-assign]


def _note(key: str, frame: FrameType | None) -> None:
    for watcher in _watchers:
        watcher.note(key)
    while frame is not None:
        if hasattr(frame.f_globals.get(frame.f_code.co_name), "cache_info"):
            _read_under_cache[key] = _watchers[-1].found[key]
        frame = frame.f_back


def _is_users_call(frame: FrameType | None) -> bool:
    """Directly or through a library, but not for an import, or for a dataset, which has a hash."""
    is_users = False
    while frame is not None:
        file, frame = frame.f_code.co_filename, frame.f_back
        if file.startswith(_LOADERS) or (
            not is_users and file.startswith((_PACKAGE, "<frozen im"))
        ):
            return False
        is_users = is_users or not is_installed(file)
    return is_users


def _is_incidental(path: str) -> bool:
    is_compiled = path.endswith((".pyc", ".nbi", ".nbc"))
    return is_compiled or is_installed(path) or path.startswith(("/proc/", "/sys/", "/dev/"))
