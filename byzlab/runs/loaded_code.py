"""Code as it stands in memory, for a notebook's classes and for a file edited since its import."""

import ast
import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any

_SCALARS = bool | int | float | complex | str | bytes | None
_BOOKKEEPING = ("__doc__", "__firstlineno__", "__annotations__", "__slotnames__")


def describe_loaded(roots: Iterable[Any], home: str) -> tuple[str, list[str]]:
    """A hash of what `roots` are and use within the module `home`, and the other modules used."""
    parts: list[object] = []
    modules: list[str] = []
    visited: dict[int, Any] = {}  # The values are kept, so that no id is used twice.

    def visit(value: Any) -> None:
        if isinstance(value, _SCALARS):
            parts.append(value)
        elif id(value) not in visited:
            visited[id(value)] = value
            for part in contents(value):
                visit(part)

    def contents(value: Any) -> Iterable[Any]:
        if isinstance(value, ModuleType):
            modules.append(value.__name__)
            return [value.__name__]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, list | tuple):
            return [len(value), *value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if (inner := _unwrapped(value)) is not value:
            return [inner, *_closure(value)]
        is_definition = isinstance(value, type | FunctionType)
        if not is_definition and hasattr(value, "tolist"):
            return [repr(value.tolist())]
        if (module := getattr(value, "__module__", None)) != home:
            modules.append(str(module))
            return [getattr(value, "__qualname__", None)]
        if isinstance(value, FunctionType):
            names = (name for code in _nested(value.__code__) for name in code.co_names)
            used = [value.__globals__.get(name) for name in names]
            defaults = [value.__defaults__, value.__kwdefaults__]
            return [_instructions(value.__code__), *defaults, *_closure(value), *used]
        fields = getattr(value, "__dict__", {})
        kinds = value.__bases__ if isinstance(value, type) else [type(value)]
        return [*kinds, *(item for item in fields.items() if item[0] not in _BOOKKEEPING)]

    for root in roots:
        visit(root)
    return sha256(repr(parts).encode()).hexdigest(), modules


def was_loaded_from(module: ModuleType, tree: ast.Module) -> bool:
    """Whether a module's functions, defaults and constants are those that `tree` gives."""
    if type(module.__loader__) is not SourceFileLoader:  # Other loaders may rewrite the code.
        return True
    compiled = compile(tree, str(module.__file__), "exec", dont_inherit=True)
    bodies = {_instructions(code) for code in _nested(compiled)}

    def agrees(body: list[ast.stmt], namespace: Mapping[str, Any]) -> bool:
        return all(statement_agrees(node, namespace) for node in _last_definitions(body))

    def statement_agrees(node: ast.stmt, namespace: Mapping[str, Any]) -> bool:
        loaded = _unwrapped(namespace.get(_defined_name(node)))
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return _is_same_constant(node.value, loaded)
        if isinstance(node, ast.ClassDef) and isinstance(loaded, type):
            return agrees(node.body, vars(loaded))
        if isinstance(node, ast.FunctionDef) and isinstance(loaded, FunctionType):
            if loaded.__code__.co_name != node.name:  # A decorator has replaced it.
                return True
            written = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            defaults = [*(loaded.__defaults__ or ()), *(loaded.__kwdefaults__ or {}).values()]
            return (
                _instructions(loaded.__code__) in bodies
                and len(written) == len(defaults)
                and all(map(_is_same_constant, written, defaults))
            )
        return True

    return agrees(tree.body, vars(module))


def _last_definitions(body: list[ast.stmt]) -> Iterable[ast.stmt]:
    return {name: node for node in body if (name := _defined_name(node))}.values()


def _defined_name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _is_same_constant(written: ast.expr | None, loaded: Any) -> bool:
    """True, too, where it can't be told: only numbers and strings are compared."""
    if written is not None and type(loaded) in (bool, int, float, str):
        with suppress(ValueError, TypeError):
            return (literal := ast.literal_eval(written)) is None or bool(literal == loaded)
    return True


def _unwrapped(value: Any) -> Any:
    """The function inside a property or a decorator."""
    for name in ("fget", "func", "__func__", "__wrapped__"):
        if inspect.getattr_static(value, name, None) and not isinstance(value, type | ModuleType):
            return _unwrapped(getattr(value, name))
    return value


def _closure(function: Any) -> Iterator[Any]:
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(value: Any) -> Any:
    """Compiled code without its file and line numbers."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, tuple(map(_instructions, value.co_consts))
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
