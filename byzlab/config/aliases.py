"""The plain names of byzlab's root modules, which work in imports and in `_target_`s."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]

# They lie beside the package, and users have files of these names too. So byzlab loads them as
# `byzlab.NAME`, and the plain name is an alias for as long as the user has no module of that name.
ROOT_MODULES = ("aggregators", "attacks", "clients", "conf", "server")
# The package reaches these by name, since an import statement might find a user's module.
ADVERSARY = "byzlab.attacks.support.adversary.Adversary"
DEFENCE = "byzlab.aggregators.defence.from_config"
CLIENT, CUSTOMISATION = "byzlab.clients.Client", "byzlab.clients.customisation"


def own_name(name: str) -> str:
    """Prefix a root module's name, or a `_target_` in one, with `byzlab.`."""
    return f"byzlab.{name}" if _top_of(name) in ROOT_MODULES else name


def current_name(name: str) -> str:
    """Like `own_name`, unless the name refers to the user's own module, such as `clients.py`."""
    return name if _top_of(name) in ROOT_MODULES and is_shadowed(_top_of(name)) else own_name(name)


def with_targets(node: Any, spell: Callable[[str], str]) -> Any:
    """A copy with one spelling of each `_target_`, so that equal settings are equal configs."""
    if isinstance(node, list):
        return [with_targets(item, spell) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: spell(item)
        if key == "_target_" and isinstance(item, str)
        else with_targets(item, spell)
        for key, item in node.items()
    }


def _top_of(name: str) -> str:
    return name.replace(":", ".").partition(".")[0]


def is_shadowed(root: str) -> bool:
    """Whether this plain name means a user's module. Nothing is imported to find out."""
    if root in sys.modules:
        return not is_loaded_as_ours(root)
    return users_spec(root) is not None


def is_loaded_as_ours(root: str) -> bool:
    file = getattr(sys.modules.get(root), "__file__", None)
    return file is not None and Path(file).resolve() == root_file(root).resolve()


def root_file(root: str) -> Path:
    return ROOT / root / "__init__.py" if (ROOT / root).is_dir() else ROOT / f"{root}.py"


def users_spec(root: str) -> ModuleSpec | None:
    """A module of this name anywhere on the path, other than in a copy of byzlab."""
    folders = [entry for entry in sys.path if not Path(entry, "byzlab", "__init__.py").exists()]
    spec = PathFinder.find_spec(root, folders)
    return spec if spec is not None and spec.has_location else None  # A bare folder is no module.
