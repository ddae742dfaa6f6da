"""The import hook that gives one module under each of its names in `aliases`."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, spec_from_file_location
from types import ModuleType

from byzlab.config import aliases


class _Alias(Loader):
    def __init__(self, real: str) -> None:
        self._real = real

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._real)


class Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, reloading: ModuleType | None = None
    ) -> ModuleSpec | None:
        plain = name.removeprefix("byzlab.")
        if plain in aliases.ROOT_MODULES:
            if reloading is not None and getattr(reloading, "__file__", None):
                return spec_from_file_location(name, reloading.__file__)
            if name == plain:
                return aliases.users_spec(name) or ModuleSpec(name, _Alias(f"byzlab.{name}"))
            if aliases.is_loaded_as_ours(plain):  # It was imported before byzlab, or is being.
                return ModuleSpec(name, _Alias(plain))
            return spec_from_file_location(name, aliases.root_file(plain))
        if (real := aliases.current_name(name)) != name and find_spec(real) is not None:
            return ModuleSpec(name, _Alias(real))
        return None


def install() -> None:
    if Finder not in sys.meta_path:
        sys.meta_path.insert(0, Finder)
