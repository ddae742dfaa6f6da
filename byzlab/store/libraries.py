"""The installed version of a library, by the name under which it is imported."""

import re
from contextlib import suppress
from importlib.metadata import Distribution, distributions, packages_distributions

# Their requirements are large, and stay as they are unless they do.
NUMERICAL = frozenset({"torch", "torchvision", "numpy", "sklearn", "scipy"})

_DISTRIBUTED_AS = {"sklearn": "scikit-learn", "PIL": "pillow"}


def versions_of(top: str) -> str | None:
    """With those of all that it requires; None if it was put there without an installer."""
    return repr(sorted(found.items())) if (found := distributions_of(top)) else None


def distributions_of(top: str) -> dict[str, str]:
    """The same versions, by the names that an installer takes."""
    name = _DISTRIBUTED_AS.get(top, top)
    waiting = [name] if _find(name) else packages_distributions().get(top, [])
    found: dict[str, str] = {}
    for name in waiting:
        if name not in found and (library := _find(name)) is not None:
            found[name] = library.version
            if top not in NUMERICAL and name not in NUMERICAL:
                needs = (need for need in library.requires or () if "extra ==" not in need)
                waiting += [re.split(r"[^\w.-]", need)[0].lower() for need in needs]
    return found


def _find(name: str) -> Distribution | None:
    with suppress(ValueError):
        return next(iter(distributions(name=name)), None)
    return None
