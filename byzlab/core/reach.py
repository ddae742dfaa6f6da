"""What a method can read and write besides its arguments: objects, classes, globals, closures."""

import dis
import gc
import sys
import sysconfig
from argparse import Namespace
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec, resolve_name
from itertools import pairwise
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from byzlab.core.edits import Watched

SCALARS = bool | int | float | complex | str | bytes | None

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# Users add their own methods to these packages of a checkout.
_OPEN_PACKAGES = "byzlab.aggregators.", "byzlab.attacks."
_MACHINERY = "base", "defence", "kernels", "support"
_CACHE = type(cache(len))
_VARIABLE_STORES = "STORE_GLOBAL", "STORE_DEREF"


class Lent:
    """Something of the run's that a method may hold on to, and that is no part of its state."""


@dataclass
class Place:
    """Variables that every instance shares: a class's, a module's, a closure's or a function's."""

    label: str
    holder: type | dict[str, Any] | CellType | FunctionType
    names: set[str] = field(default_factory=set)  # of a dictionary, those that count
    skipped: Container[str] = ()

    def read(self) -> dict[str, Any]:
        holder = self.holder
        if isinstance(holder, CellType):
            is_void = holder == CellType() or self.label in self.skipped
            found = {} if is_void else {"cell_contents": holder.cell_contents}
        elif isinstance(holder, FunctionType):
            found = {name: getattr(holder, name) for name in ("__defaults__", "__kwdefaults__")}
            found = {name: value for name, value in found.items() if value} | vars(holder)
        elif isinstance(holder, dict):
            found = {name: holder[name] for name in sorted(self.names) if name in holder}
        else:
            found = {n: v for n, v in vars(holder).items() if not n.endswith(("__", "_abc_impl"))}
        return {n: value for n, value in found.items() if not (is_code(value) or n in self.skipped)}

    def write(self, values: Mapping[str, Any]) -> None:
        holder, before = self.holder, self.read()
        for name in before.keys() - values.keys():
            holder.pop(name) if isinstance(holder, dict) else delattr(holder, name)
        for name, value in values.items():
            if name in before and before[name] is value:
                continue
            if isinstance(holder, dict):
                holder[name] = value
            else:
                setattr(holder, name, value)


class Results(Place):
    """What a cached function has returned, as one variable."""

    def read(self) -> dict[str, Any]:
        return {"results": dict(self.holder)}  # type: ignore[arg-type]

    def write(self, values: Mapping[str, Any]) -> None:
        assert isinstance(self.holder, dict)
        self.holder.clear()
        self.holder.update(values["results"])


class Reach:
    """Everything that these objects hold or name, short of libraries' insides and byzlab's code."""

    def __init__(self, *roots: object) -> None:
        self.objects: dict[int, Any] = {}
        self.functions: list[FunctionType] = []
        self._places: dict[int, Place] = {}
        self._packages: set[str] = set()  # those that hold a method, wherever they are installed
        waiting = deque(roots)
        while waiting:
            value = waiting.popleft()
            if not isinstance(value, SCALARS) and id(value) not in self.objects:
                self.objects[id(value)] = value
                waiting.extend(self._contents(value))
        texts = {text for function in self.functions for text in texts_of(function.__code__)}
        uses = {use for function in self.functions for use in _uses(function.__code__)}
        # Lists that the code only appends to, which decide nothing.
        self.logs = {
            name for name, appends in uses if appends and (name, False) not in uses
        } - texts
        self.places = [replace(place, skipped=self.logs) for place in self._places.values()]

    def writable_places(self) -> list[Place]:
        """Those that hold something mutable, or that the code may assign to."""
        stores = {store for function in self.functions for store in _stores(function.__code__)}
        assigned = {name for name, _ in stores}
        sets_attributes = any(is_attribute for _, is_attribute in stores)

        def is_writable(place: Place) -> bool:
            values = place.read()
            return (
                not _is_immutable(tuple(values.values()))
                or not assigned.isdisjoint([*place.names, *values, place.label])
                or (sets_attributes and isinstance(place.holder, type))
            )

        return list(filter(is_writable, self.places))

    def _contents(self, value: Any) -> Iterable[Any]:
        if isinstance(value, dict):
            return value.values()
        if isinstance(value, list | tuple | set | frozenset | deque):
            return value
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, FunctionType):
            if self._is_editable(value.__globals__.get("__name__")):
                return self._of_function(value)
            return [unwrapped(value)]
        if isinstance(value, Lent | ModuleType):
            return ()
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if (inner := unwrapped(value)) is not value:
            return [inner, *self._cached_by(value, inner)]
        module = type(value).__module__
        is_open = isinstance(value, Watched | Namespace | SimpleNamespace) or _is_network(value)
        if not (is_open or module.startswith("byzlab.") or self._is_editable(module)):
            return ()
        return type(value), *attributes_of(value).values()

    def _cached_by(self, wrapper: Any, function: Any) -> Iterable[Any]:
        """A user's function under `functools.cache` may hand out one mutable object every time."""
        is_cache = type(wrapper) is _CACHE and wrapper.cache_parameters()["maxsize"] is None
        if (
            not is_cache
            or function.__module__.startswith("byzlab.")
            or not self._is_editable(function.__module__)
        ):
            return ()
        results = next(
            r for r in gc.get_referents(wrapper) if type(r) is dict and r is not vars(wrapper)
        )
        self._places.setdefault(id(results), Results(function.__qualname__, results))
        return results.values()

    def _of_class(self, cls: type) -> Iterator[Any]:
        if issubclass(cls, Watched):
            self._packages.add(cls.__module__.partition(".")[0])
        yield from cls.__bases__
        if self._is_editable(cls.__module__) and not hasattr(cls, "__members__"):  # no enum
            self._place(cls.__name__, cls)
            yield from (v for n, v in vars(cls).items() if callable(v) or not n.endswith("__"))

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        self.functions.append(function)
        code = function.__code__
        self._place(function.__qualname__, function)
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if variable != "__class__" and cell != CellType():
                self._place(variable, cell)
                yield cell.cell_contents
        used = list(self._globals(function.__globals__, globals_of(code)))
        used += filter(None, (self._imported(name, function) for name in _imports_of(code)))
        for value in used:  # It grows, as in `package.module.VALUE`.
            if isinstance(value, ModuleType) and self._is_editable(value.__name__):
                inner = self._globals(vars(value), names_of(code))
                used += [v for v in inner if not any(v is known for known in used)]
        yield from used

    def _imported(self, name: str, function: FunctionType) -> ModuleType | None:
        """A user's module that is imported within a function is loaded now, to be looked into."""
        with suppress(Exception):  # The function will meet that error itself, if it gets there.
            name = resolve_name(name, function.__globals__.get("__package__"))
            origin = getattr(find_spec(name.partition(".")[0]), "origin", None)
            if name in sys.modules or not (origin and is_installed(origin)):
                return import_module(name)
        return None

    def _globals(self, namespace: dict[str, Any], names: Iterable[str]) -> Iterator[Any]:
        wanted = [name for name in sorted(names) if not name.startswith("__")]
        self._place(str(namespace.get("__name__")), namespace).names.update(wanted)
        return (namespace[name] for name in wanted if name in namespace)

    def _place(self, label: str, holder: Any) -> Place:
        return self._places.setdefault(id(holder), Place(label, holder))

    def _is_editable(self, module: str | None) -> bool:
        name = module or "__main__"
        if (top := name.partition(".")[0]) == "byzlab":
            return not is_machinery(name)
        if top in self._packages or top == "__main__" or name not in sys.modules:
            return True
        file = getattr(sys.modules[name], "__file__", None)
        return file is not None and not is_installed(file)


def is_machinery(module: str) -> bool:
    """Whether it is byzlab's, and no place for a rule or an attack."""
    is_method = module.startswith(_OPEN_PACKAGES) and module.split(".")[2] not in _MACHINERY
    return module.partition(".")[0] == "byzlab" and not is_method


def is_installed(file: str) -> bool:
    """Whether it belongs to Python or to a library."""
    return "-packages" in file or file.startswith((_STANDARD_LIBRARY, "<frozen"))


def is_code(value: Any) -> bool:
    """As opposed to data. An object with attributes of its own is data, even if it is callable."""
    if isinstance(value, type | ModuleType | FunctionType) or hasattr(type(value), "__get__"):
        return not isinstance(value, partial | MethodType)
    return type(value).__module__ == "typing" or (callable(value) and hasattr(value, "__name__"))


def attributes_of(value: object) -> dict[str, Any]:
    slots = (name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()))
    filled = {n: getattr(value, n) for n in slots if not n.endswith("__") and hasattr(value, n)}
    return getattr(value, "__dict__", {}) | filled


def unwrapped(value: Any) -> Any:
    """The function inside a property or a decorator."""
    if not isinstance(value, type | ModuleType) and hasattr(type(value), "__get__"):
        for name in ("fget", "func", "__func__", "__wrapped__"):
            with suppress(AttributeError):
                return unwrapped(getattr(value, name))
    return value


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@cache
def names_of(code: CodeType) -> frozenset[str]:
    """The globals and the attributes that it names."""
    return frozenset(name for inner in nested_code(code) for name in inner.co_names)


@cache
def texts_of(code: CodeType) -> frozenset[str]:
    constants = (constant for inner in nested_code(code) for constant in inner.co_consts)
    return frozenset(constant for constant in constants if isinstance(constant, str))


@cache
def _imports_of(code: CodeType) -> list[str]:
    """With a dot for each level of a relative one."""
    steps = [step for inner in nested_code(code) for step in dis.get_instructions(inner)]
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    found = zip(steps, steps[2:], strict=False)
    return ["." * level.argval + s.argval for level, s in found if s.opname == "IMPORT_NAME"]


@cache
def globals_of(code: CodeType) -> frozenset[str]:
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    return frozenset(step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_NAME")))


@cache
def _uses(code: CodeType) -> set[tuple[str, bool]]:
    """Each name that it loads, and whether that is just to append to it."""
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    return {
        (step.argval, after.argval == "append")
        for step, after in pairwise(steps)
        if step.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_DEREF")
    }


@cache
def _stores(code: CodeType) -> set[tuple[str, bool]]:
    """Each name that it assigns outside `self` and its locals, and whether that is an attribute."""
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    return {
        (step.argval, step.opname not in _VARIABLE_STORES)
        for before, step in pairwise(steps)
        if step.opname in _VARIABLE_STORES
        or (step.opname == "STORE_ATTR" and before.argval != "self")
        or (step.opname == "LOAD_GLOBAL" and step.argval == "setattr")
    }


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_immutable, value))
    return isinstance(value, SCALARS)


def _is_network(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)
