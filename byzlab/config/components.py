"""Building a part from its config node, with every parameter checked by name and annotation."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from byzlab.config.aliases import current_name, own_name
from byzlab.config.limits import check_limit
from byzlab.errors import InputError, unknown

Node = Mapping[str, Any]
Part = TypeVar("Part")

_NOT_PARAMETERS = ("_target_", "name", "file_sha256")


def locate(node: Node, where: str) -> Callable[..., Any]:
    """The class or function that `node` names in `_target_`."""
    if not isinstance(node, Mapping) or "_target_" not in node:
        raise InputError(f"{where} needs a _target_ that names a class or function")
    try:
        target: Callable[..., Any] = resolve(str(node["_target_"]))
    except (ImportError, AttributeError, ValueError) as error:
        reason = f"{error}{_origin(error)}"
        raise InputError(f"{where}: cannot import {node['_target_']}: {reason}") from error
    return target


def class_of(node: Node, where: str, base: type[Part]) -> type[Part]:
    """The node's class, to read its attributes before building it; `base` for a function."""
    target = locate(node, where)
    return target if isinstance(target, type) and issubclass(target, base) else base


def resolve(target: str) -> Any:
    """Import `target`. If a user's own `server.py` or similar lacks the name, use byzlab's."""
    try:
        return resolve_name(target)
    except AttributeError:
        with suppress(AttributeError):
            return resolve_name(own_name(target))
        raise


def _origin(error: Exception) -> str:
    file = getattr(getattr(error, "obj", None), "__file__", None)
    return f" (it is {file})" if file else ""


def build(node: Node, where: str, **offered: Any) -> Any:
    """Call the node's `_target_` with its parameters, and those of `offered` that it names."""
    return call(locate(node, where), parameters_of(node), where, **offered)


def parameters_of(node: Node) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in _NOT_PARAMETERS}


def as_typed(config: Mapping[str, Any], group: str) -> str:
    """The override that chooses this group's option."""
    return f"{group}={config[group].get('name')}"


def call(target: Callable[..., Any], configured: Node, where: str, /, **offered: Any) -> Any:
    """Call `target` with the user's values, naming the key under `where` of any that is wrong."""
    arguments = checked_arguments(target, configured, where, **offered)
    try:
        return target(**arguments)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{where}: {error}") from error


def checked_arguments(
    target: Callable[..., Any], configured: Node, where: str, /, **offered: Any
) -> dict[str, Any]:
    """Keyword arguments for `target`. Nested nodes and dataclasses are built on the way."""
    parameters = _signature(target).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_anything = any(p.kind is p.VAR_KEYWORD for p in parameters)
    prefix = f"{where}." if where else ""
    arguments = {name: value for name, value in offered.items() if name in named}
    for name, value in configured.items():
        if name in named:
            arguments[name] = _checked(value, named[name].annotation, prefix + name, offered)
            if current_name(getattr(target, "__module__", None) or "").startswith("byzlab."):
                check_limit(prefix + name, arguments[name])
        elif takes_anything:
            arguments[name] = value
        else:
            settable = (prefix + known for known in named if known not in offered)
            raise unknown("setting", f"{prefix}{name}", settable)
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise InputError(f"{prefix}{name} has no default and must be set")
    return arguments


def _checked(value: Any, annotation: Any, key: str, offered: Node) -> Any:
    if isinstance(value, Mapping):
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            return call(annotation, parameters_of(value), key)
        # A parameter annotated as `Node` wants the description, to build it later itself.
        if "_target_" in value and annotation not in (Node, Node | None, str | Node | None):
            return build(value, key, **offered)
    if annotation is inspect.Parameter.empty or isinstance(annotation, str):
        return value
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Input ")
        raise InputError(f"{key} {reason}, not {value!r}") from error


def _signature(target: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(target, eval_str=True)
    except NameError:  # Annotations that exist only for type checkers stay unchecked strings.
        return inspect.signature(target)


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
