"""Refusing data that can't fit in memory, before any is spent on it."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from byzlab.errors import InputError

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Keyed by cgroup controller, which is blank in cgroup v2.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
_COPIES = 3  # Loading holds the data as read, as converted, and as split.


def check_fits(what: str, size: int, remedy: str = "use a part of it") -> None:
    """`size` is in bytes, of one copy."""
    memory = host_memory()
    if memory is not None and size > memory / _COPIES:
        amount = f"{size / 1e9:,.1f} GB" if size < 1e18 else "over a billion GB"
        raise InputError(
            f"{what} would take {amount}, and data may take a third of the "
            f"{memory / 1e9:,.1f} GB of memory: {remedy}"
        )


def host_memory() -> int | None:
    """In bytes, within a job's, container's and process's limit; None where none is known."""
    if sys.platform == "win32":
        return None
    import resource

    limits = [path.read_text().strip() for path in _limit_files() if path.is_file()]
    limits.append(str(resource.getrlimit(resource.RLIMIT_AS)[0]))
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def _limit_files() -> Iterator[Path]:
    """The limit files of this cgroup and its ancestors: Slurm limits the job's."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for controller in set(controllers.split(",")) & _LIMIT_FILES.keys():
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                yield _CGROUPS / controller / folder / _LIMIT_FILES[controller]
