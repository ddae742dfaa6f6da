"""Code as it stands in memory, for a notebook's classes and for a file edited since its import."""

import ast
import dis
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from byzlab.core.digests import digest_of
from byzlab.core.reach import Reach, is_code, nested_code, unwrapped


class Loaded(NamedTuple):
    code: str  # a hash of what lies in the home module
    variables: str  # a hash of the globals, class attributes and closures that it reads, anywhere
    modules: list[str]  # the others that it uses


def describe_loaded(roots: Iterable[Any], home: str) -> Loaded:
    reach = Reach(roots := list(roots))
    named = list(filter(is_code, reach.objects.values()))
    own = [f.__code__ for f in reach.functions if f.__globals__.get("__name__") == home]
    steps = (s for code in own for inner in nested_code(code) for s in dis.get_instructions(inner))
    modules = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    for value in reach.objects.values():
        owner = value if is_code(value) else type(value)
        is_module = isinstance(value, ModuleType)
        modules.append(value.__name__ if is_module else str(getattr(owner, "__module__", home)))
    code = digest_of([roots, named, repr(list(map(_instructions, own)))])
    variables = digest_of([values for place in reach.places if (values := place.read())])
    return Loaded(code, variables, modules)


def was_loaded_from(module: ModuleType, tree: ast.Module) -> bool:
    """Whether a module's functions, defaults and constants are those that `tree` gives."""
    if type(module.__loader__) is not SourceFileLoader:  # Other loaders may rewrite the code.
        return True
    compiled = compile(tree, str(module.__file__), "exec", dont_inherit=True)
    bodies = {_instructions(code) for code in nested_code(compiled)}

    def agrees(body: list[ast.stmt], namespace: Mapping[str, Any]) -> bool:
        return all(statement_agrees(node, namespace) for node in _last_definitions(body))

    def is_own_state(name: str) -> bool:
        """byzlab's machinery rebinds a few globals as it runs, and no result depends on them."""
        rebound = (node.names for node in ast.walk(tree) if isinstance(node, ast.Global))
        return module.__name__.startswith("byzlab.") and any(name in names for names in rebound)

    def statement_agrees(node: ast.stmt, namespace: Mapping[str, Any]) -> bool:
        loaded = unwrapped(namespace.get(_defined_name(node)))
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return _is_same_constant(node.value, loaded) or is_own_state(_defined_name(node))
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


def _instructions(value: Any) -> Any:
    """Compiled code without its file and line numbers."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, tuple(map(_instructions, value.co_consts))
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
