"""Noticing that a class is no longer as it was shipped, so that a user's change takes effect."""

import ast
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

_as_defined: WeakKeyDictionary[type, dict[str, tuple[Any, Any]]] = WeakKeyDictionary()


class Watched:
    """Its subclasses' attributes are noted as each class statement ends."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _as_defined[cls] = {name: (value, _code(value)) for name, value in vars(cls).items()}


def is_still(method: object, original: object) -> bool:
    """Whether a bound method is that function, and so neither overridden nor replaced."""
    return getattr(method, "__func__", None) is original


def patches(cls: type) -> dict[str, Any]:
    """The attributes that have been set since, on the class or its bases, by `Class.name`."""
    found = {}
    for owner in cls.__mro__:
        if (defined := _as_defined.get(owner)) is None:
            continue
        for name, value in vars(owner).items():
            if name in defined:
                original, code = defined[name]
                is_new = original is not value or (code is not None and code is not value.__code__)
            else:
                is_new = not name.startswith(("__", "_abc_"))  # Python adds some of its own.
            if is_new:
                found[f"{owner.__name__}.{name}"] = value
    return found


def definition_digest(file: str, name: str) -> str:
    """A hash of a top-level definition, and of those that it uses, on any version of Python."""
    bindings = [pair for node in ast.parse(Path(file).read_bytes()).body for pair in _bound(node)]
    used, parts = [name], []
    for wanted in used:
        for node in (node for bound, node in bindings if bound == wanted):
            parts.append(_shape(node))
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            used += sorted(names.difference(used))
    return sha256(repr(parts).encode()).hexdigest()[:16]


def _code(value: Any) -> Any:
    return getattr(value, "__code__", None)  # A notebook's autoreload swaps it in place.


def _bound(node: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        yield node.name, node
    elif isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            source = f"{getattr(node, 'module', '')}.{alias.name}"
            yield alias.asname or alias.name, ast.Constant(source)
    else:
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                yield inner.id, node


def _shape(node: Any) -> Any:
    """Without docstrings, and without the empty fields that each version of Python adds."""
    if isinstance(node, list):
        is_text = [isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant) for n in node]
        return [_shape(item) for item, skip in zip(node, is_text, strict=True) if not skip]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, _shape(value)) for name, value in ast.iter_fields(node)]
    return type(node).__name__, [field for field in fields if field[1] not in (None, [])]
