"""Calling a function or class that was written for another framework, as it is."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.config.components import Node, call, checked_arguments, locate, parameters_of
from byzlab.core.attributes import Attributes
from byzlab.core.reach import globals_of, nested_code
from byzlab.errors import InputError, unknown

_NAMES_OF_F = (
    *("f", "num_byzantine", "n_byzantine", "num_byz", "n_byz", "nb_byz"),
    *("num_attackers", "n_attackers", "num_malicious", "n_malicious"),
    *("num_malicious_clients", "num_malicious_nodes"),  # Flower's
)
_LIBRARIES = "torch", "numpy"
_AXIS_KEYWORDS = {"dim": "torch", "axis": "numpy"}
_FORMS = "torch", "numpy", "torch_list", "numpy_list"


def own_or_adopted(node: Node, where: str, base: type, adopt: Callable[[Node, str], Any]) -> Any:
    """The node's part if it is a `base`, or else what `adopt` makes of the node."""
    target = locate(node, where)
    if isinstance(target, type):
        is_own = issubclass(target, base)
        return call(target, parameters_of(node), where) if is_own else adopt(node, where)
    if node.keys().isdisjoint({"takes", "f_as"}) and all(
        name in node for name in _required(target)
    ):
        made = call(target, parameters_of(node), where)  # It is a factory.
        if isinstance(made, base):
            return made
    return adopt(node, where)


class Adopted:
    """A function of rows, or a class or factory whose objects are.

    It is given f wherever it has a parameter for it. An object is made again when f changes, and
    takes over what the one before it had changed in itself.
    """

    def __init__(self, node: Node, where: str, other_forms: tuple[str, ...] = ()) -> None:
        self.target, self._where = locate(node, where), where
        self.name = str(node["_target_"])
        self._parameters = parameters_of(node)
        # `${f}` is null until a run has worked it out.
        self._names_of_f = [*_NAMES_OF_F, *filter(None, [self._parameters.pop("f_as", None)])]
        for name in self._names_of_f:
            if self._parameters.get(name, 0) is None:
                del self._parameters[name]
        self.takes: str | None = self._parameters.pop("takes", None)
        if self.takes is not None and self.takes not in (*_FORMS, *other_forms):
            raise unknown(f"{where}.takes", str(self.takes), (*_FORMS, *other_forms))
        first = next(iter(_required(self.target)), None)
        self._is_maker = isinstance(self.target, type) or first in (None, *node, *self._names_of_f)
        self._f: int | None = None
        self._made: Any = None
        self._changes: Attributes | None = None
        self._carried: Mapping[str, Any] = {}

    def told(self, f: int, **offered: Any) -> Any:
        """The function or the object, as it is for this f."""
        if f != self._f:
            self._carried, made = self.state_dict()["changes"], self.target
            offered |= dict.fromkeys(self._names_of_f, f)
            if self._is_maker:
                made = call(self.target, self._parameters, self._where, **offered)
                self._changes = Attributes([made] if hasattr(made, "__dict__") else [])
                self._changes.load_state_dict(self._carried)
            self._check_name_of_f(made)
            if callable(made):
                own = {} if self._is_maker else self._parameters
                made = partial(made, **_checked(_body(made), own, self._where, offered))
            self._f, self._made = f, made
        return self._made

    def check(self, f: int, base: str) -> None:
        if not callable(self.told(f)):
            raise InputError(f"{self.name} must subclass {base}, or be callable on a matrix")

    def __call__(self, rows: Tensor, f: int) -> Tensor:
        """Its answer for a copy of the rows. The first call settles the form that it takes."""
        if self.takes is not None:
            return self._answer(rows, f, self.takes)
        before, errors = deepcopy(self.state_dict()), []
        for form in _likely_forms(inspect.unwrap(_body(self.told(f).func))):
            try:
                answer, self.takes = self._answer(rows, f, form), form
                return answer
            except (MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:
                errors.append(error)
                self.load_state_dict(deepcopy(before))
        raise min(errors, key=lambda error: isinstance(error, TypeError | AttributeError))

    def state_dict(self) -> dict[str, Any]:
        changes = self._carried if self._changes is None else self._changes.state_dict()
        return {"takes": self.takes, "changes": changes}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.takes, self._carried = state["takes"], state["changes"]
        self._f = self._changes = None

    def _check_name_of_f(self, made: Any) -> None:
        for name in self._names_of_f[len(_NAMES_OF_F) :]:
            takers = [self.target, *([_body(made)] if callable(made) else [])]
            if not any(name in inspect.signature(taker).parameters for taker in takers):
                raise InputError(f"{self._where}.f_as: {self.name} has no parameter {name}")

    def _answer(self, rows: Tensor, f: int, form: str) -> Tensor:
        library, _, container = form.partition("_")
        given: Any = rows.clone() if library == "torch" else rows.detach().cpu().numpy().copy()
        answer = self.told(f)(list(given) if container else given)
        if isinstance(answer, list) and answer and all(map(torch.is_tensor, answer)):
            answer = torch.stack(answer)
        elif isinstance(answer, np.ndarray | list):
            answer = torch.from_numpy(np.array(answer))
        if not isinstance(answer, Tensor):
            raise InputError(
                f"{self.name} must return a tensor or an array, not {type(answer).__name__}"
            )
        return answer.to(rows)


def _body(function: Any) -> Callable[..., Any]:
    """The routine that calling it runs."""
    if inspect.isroutine(function) or isinstance(function, partial):
        return function
    return function.forward if isinstance(function, nn.Module) else function.__call__


def _checked(function: Callable[..., Any], configured: Node, where: str, offered: Node) -> Any:
    """The arguments after its first, which is the rows."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some of torch's functions have none.
        return configured
    if not signature.parameters:
        raise InputError(f"{where}: {function} takes no rows")
    return checked_arguments(partial(function, None), configured, where, **offered)


def _required(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ["input"]
    return [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]


def _likely_forms(function: Callable[..., Any]) -> list[str]:
    """The likeliest first, since code for one library may run on the other, with other results."""
    annotation = ""
    with suppress(ValueError, StopIteration):
        annotation = str(next(iter(inspect.signature(function).parameters.values())).annotation)
    hints = (hint for hint in _library_hints(function, annotation.lower()) if len(hint) == 1)
    libraries = sorted(_LIBRARIES, key=next(hints, {"torch"}).__contains__, reverse=True)
    is_list = annotation.lower().rpartition("[")[0].endswith(("list", "sequence"))
    containers = ("_list", "") if is_list else ("", "_list")
    return ["".join(pair) for pair in product(libraries, containers)]


def _library_hints(function: Any, annotation: str) -> Iterator[set[str]]:
    """The libraries that its annotation, its code, its keywords and its module point to."""
    yield {name for word, name in (("tensor", "torch"), ("ndarray", "numpy")) if word in annotation}
    home = getattr(function, "__module__", None) or ""
    yield {home.partition(".")[0]}.intersection(_LIBRARIES)
    if (code := getattr(function, "__code__", None)) is not None:
        namespace = function.__globals__
        yield _libraries_of(namespace.get(name) for name in globals_of(code))
        calls = (c for inner in nested_code(code) for c in inner.co_consts if type(c) is tuple)
        yield {_AXIS_KEYWORDS[word] for names in calls for word in names if word in _AXIS_KEYWORDS}
    yield _libraries_of(vars(sys.modules[home]).values() if home in sys.modules else ())


def _libraries_of(values: Any) -> set[str]:
    homes = (
        v.__name__ if isinstance(v, ModuleType) else getattr(v, "__module__", None) for v in values
    )
    return {str(home).partition(".")[0] for home in homes}.intersection(_LIBRARIES)
