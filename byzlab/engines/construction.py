"""Calling the constructor of a user's `Client` subclass, however it is written."""

import inspect
from collections.abc import Callable
from typing import Any

from byzlab.config.components import Node, checked_arguments
from byzlab.errors import InputError


def client_factory(subclass: type, configured: Node, base: type) -> Callable[..., Any]:
    """A function of the base class's arguments that makes the subclass, with its own ones added."""
    standard = list(inspect.signature(base).parameters)
    if taken := [name for name in configured if name in standard]:
        raise InputError(f"client.{taken[0]} is given by the run: see the settings under local")
    signature = inspect.signature(subclass)
    by_name = _takes_by_name(signature, [*standard, *configured])
    supplied = standard if by_name else list(signature.parameters)[: len(standard)]
    offered = {name: None for name in supplied if name not in configured}
    checked = checked_arguments(subclass, configured, "client", **offered)
    options = {name: checked[name] for name in configured}

    def make(*arguments: Any) -> Any:
        try:
            if by_name:
                return subclass(**dict(zip(standard, arguments, strict=True)), **options)
            return subclass(*arguments, **options)
        except TypeError as error:
            given = ", ".join([*standard, *options])
            raise InputError(f"client: {subclass.__name__}({given}) failed: {error}") from error

    return make


def _takes_by_name(signature: inspect.Signature, names: list[str]) -> bool:
    first = next(iter(signature.parameters.values()), None)
    if first is None or first.kind is first.VAR_POSITIONAL:
        return False
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError:
        return False
    return True
