"""Hashes of the code that a run uses, so that an edited defence never gets an old result."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from hashlib import sha256
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any, NamedTuple

_OWN_PACKAGES = frozenset({"aggregators", "attacks", "byzlab", "clients", "server"})
_LIBRARIES = frozenset({"torch", "torchvision", "numpy", "sklearn", "scipy"})
_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})
# How results are stored and shown has no bearing on their values.
_NOT_FOLLOWED = ("byzlab.report", "byzlab.runs.api")


class _Source(NamedTuple):
    digest: str
    imports: tuple[str, ...]
    loaded_as: object  # the module's spec, which a reload replaces


_seen: dict[str, _Source] = {}


def source_hashes(config: Mapping[str, Any]) -> dict[str, str]:
    """For each top-level key that names code, a hash of that code and of what it imports.

    Comments and formatting don't count, and nor do installed libraries.
    """
    targets = {key: list(_targets(node)) for key, node in config.items()}
    targets["wiring"].append("byzlab.runs.assembly.assemble")
    return {key: _hash(names) for key, names in targets.items() if names}


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        if "_target_" in node:
            yield node["_target_"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _targets(child)


def _hash(targets: list[str]) -> str:
    pending: list[str] = []
    for target in targets:
        try:
            pending.append(resolve_name(target).__module__)
        except (ImportError, AttributeError, ValueError):
            continue  # Building the part reports this; a failed cell still needs a name.
    packages = (_OWN_PACKAGES | {name.partition(".")[0] for name in pending}) - _LIBRARIES
    digests: dict[str, str] = {}
    while pending:
        name = pending.pop()
        if name not in digests and not name.startswith(_NOT_FOLLOWED):
            source = _source(name, packages)
            digests[name] = "" if source is None else source.digest
            pending += () if source is None else source.imports
    return sha256(" ".join(sorted(filter(None, digests.values()))).encode()).hexdigest()[:12]


def _source(name: str, packages: frozenset[str]) -> _Source | None:
    module = sys.modules.get(name)
    if name == "__main__" and module is not None:
        return _interactive_source(module)
    path = _path(name)
    if path is None or (
        name.partition(".")[0] not in packages and str(path).startswith(_INSTALLED)
    ):
        return None
    # A file edited since it was imported isn't the code that runs, until it is reloaded.
    spec, known = getattr(module, "__spec__", None), _seen.get(name)
    if known is None or spec is None or known.loaded_as is not spec:
        tree = ast.parse(path.read_bytes())
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        digest = sha256(ast.unparse(tree).encode()).hexdigest()
        _seen[name] = _Source(digest, tuple(_imports(tree, package)), spec)
    return _seen[name]


def _path(name: str) -> Path | None:
    """Where a module's source is, found without importing it."""
    origin = getattr(sys.modules.get(name), "__file__", None)
    if name not in sys.modules:
        parent = name.rpartition(".")[0]
        search = getattr(sys.modules.get(parent), "__path__", []) if parent else sys.path
        origin = getattr(PathFinder.find_spec(name, search), "origin", None)
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).exists() else None


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, [anchor, node.module]))
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _interactive_source(main: ModuleType) -> _Source:
    """A script or notebook: its functions' and classes' bytecode, and the constants they use."""
    parts: list[object] = []
    imports: list[str] = []

    def visit(value: Any, visited: set[int]) -> None:
        if id(value) in visited:
            return
        if isinstance(value, bool | int | float | str | tuple | None):
            parts.append(repr(value))
            return
        visited.add(id(value))
        if isinstance(value, CodeType):
            parts.append((value.co_code, value.co_names))
            for used in (*value.co_consts, *(vars(main).get(name) for name in value.co_names)):
                visit(used, visited)
        elif inspect.ismodule(value):
            imports.append(value.__name__)
        elif (home := getattr(value, "__module__", None)) not in ("__main__", None):
            imports.append(home)
        elif inspect.isfunction(value):
            visit(value.__code__, visited)
            visit(value.__defaults__, visited)
        elif inspect.isclass(value):
            members = (v for k, v in vars(value).items() if k != "__firstlineno__")
            for part in (*value.__bases__, *members):
                visit(getattr(part, "__func__", None) or getattr(part, "fget", part), visited)

    visited: set[int] = set()
    for name, value in sorted(vars(main).items()):
        if not name.startswith("_") and getattr(value, "__module__", None) == "__main__":
            visit(value, visited)
    return _Source(sha256(repr(parts).encode()).hexdigest(), tuple(imports), None)
