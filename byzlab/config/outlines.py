"""What a `_target_` says of itself, read from its source, since importing it would load torch."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from byzlab.config.aliases import ROOT, ROOT_MODULES, current_name, own_name


@dataclass(frozen=True)
class Outline:
    doc: str = ""
    module_doc: str = ""
    bodies: tuple[list[ast.stmt], ...] = ()  # of a class and its bases, in the order of lookup

    def definitions(self, name: str) -> Iterator[ast.AST]:
        """An attribute's values, or the methods of that name, from the one that counts on."""
        for body in self.bodies:
            for statement in body:
                match statement:
                    case ast.FunctionDef(name=found) if found == name:
                        yield statement
                    case ast.Assign([ast.Name(found)], value) | ast.AnnAssign(
                        ast.Name(found), _, ast.expr() as value
                    ) if found == name:
                        yield value


@dataclass(frozen=True, eq=False)
class _Module:
    package: str  # that its relative imports start from
    tree: ast.Module


_Definition = tuple[_Module, ast.ClassDef | ast.FunctionDef]


class Outliner:
    """Parses each file once. It follows imports and bases, but no name that code computes."""

    def __init__(self) -> None:
        self._modules: dict[str, _Module] = {}
        self._stand_ins: dict[ast.AST, type] = {}

    def outline(self, target: str) -> Outline:
        """Raises an `ImportError` if the target has no module, and whatever parsing raises."""
        path = target.replace(":", ".")
        if (found := self._find(path) or self._find(own_name(path))) is None:
            if self._module(path.partition(".")[0]) is None:
                raise ImportError(f"there is no module for {target}")
            return Outline()
        module, node = found
        classes = self._stand_in(found).__mro__[:-1] if isinstance(node, ast.ClassDef) else ()
        bodies = tuple(vars(each)["body"] for each in classes)
        return Outline(ast.get_docstring(node) or "", ast.get_docstring(module.tree) or "", bodies)

    def _stand_in(self, definition: _Definition) -> type:
        """An empty class with the same ancestry, so that Python works out the order of lookup."""
        module, node = definition
        if node not in self._stand_ins:
            found = (self._lookup(module, ast.unparse(b)) for b in getattr(node, "bases", ()))
            bases = tuple(self._stand_in(base) for base in found if base and base != definition)
            self._stand_ins[node] = type(node.name, bases, {"body": node.body})
        return self._stand_ins[node]

    def _find(self, path: str) -> _Definition | None:
        module_name, _, name = path.rpartition(".")
        module = self._module(module_name) if module_name else None
        return None if module is None else self._lookup(module, name)

    def _lookup(self, module: _Module, dotted: str) -> _Definition | None:
        name, dot, rest = dotted.partition(".")
        for node in _top_level(module.tree.body):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == dotted:
                return module, node
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom) and (alias.asname or alias.name) == name:
                    origin = resolve_name("." * node.level + (node.module or ""), module.package)
                    return self._find(f"{origin}.{alias.name}{dot}{rest}")
                if isinstance(node, ast.Import) and alias.asname == name:
                    return self._find(f"{alias.name}{dot}{rest}")
                if isinstance(node, ast.Import) and alias.name.partition(".")[0] == name:
                    return self._find(dotted)
        return None

    def _module(self, name: str) -> _Module | None:
        if (name := current_name(name)) not in self._modules:
            if (file := _source_file(name)) is None:
                return None
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            text = file.read_bytes() if file.is_file() else b""
            self._modules[name] = _Module(package, ast.parse(text, file))
        return self._modules[name]


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """From the last up, since that is the one that a name keeps."""
    for node in reversed(body):
        yield from _top_level(node.body) if isinstance(node, ast.If | ast.Try) else [node]


def _source_file(name: str) -> Path | None:
    """For a package without an `__init__.py`, where that would be."""
    parts, folders = name.split("."), sys.path
    if parts[0] == "byzlab":
        folders = [str(ROOT)]
        if parts[1:] and parts[1] in ROOT_MODULES:
            del parts[0]
    spec = None
    for part in parts:
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    if spec is None or not (spec.origin or ".py").endswith(".py"):
        return None
    return Path(spec.origin) if spec.origin else Path(folders[0], "__init__.py")
