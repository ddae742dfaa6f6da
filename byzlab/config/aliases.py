"""Other spellings of byzlab's modules, which work in imports and in `_target_`s."""

import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

ROOT = Path(__file__).parents[2]

# They lie beside the package, and users have files of these names too. So byzlab loads them as
# `byzlab.NAME`, and the plain name is an alias for as long as the user has no module of that name.
ROOT_MODULES = ("aggregators", "attacks", "clients", "conf", "server")

# Where an earlier release had them. A package stands for its modules too.
MOVED = {
    "byzlab.core.judgement": "byzlab.protocol.judgement",
    "byzlab.hosting": "byzlab.protocol",
    "byzlab.protocol.host": "byzlab.network.host",
    "byzlab.report.cli": "byzlab.cli.report",
    "byzlab.runs.archive": "byzlab.core.archive",
    "byzlab.runs.cli": "byzlab.cli.main",
    "byzlab.serving": "byzlab.protocol",
}


@cache
def own_name(name: str) -> str:
    """Today's spelling of a module or `_target_` that is known to be byzlab's if it may be."""
    path = name.replace(":", ".") + "."
    for old, new in (MOVED | {root: f"byzlab.{root}" for root in ROOT_MODULES}).items():
        if path.startswith(f"{old}."):
            return new + name.removeprefix(old)
    return name


def current_name(name: str) -> str:
    """The same for one that a user gave, which may mean their own `clients.py`."""
    top = name.replace(":", ".").partition(".")[0]
    return name if top in ROOT_MODULES and is_shadowed(top) else own_name(name)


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
