"""The words that would tell who made an artifact: the names of a user and of a machine."""

import builtins
import keyword
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from getpass import getuser
from pathlib import Path

from byzlab.config.options import packaged_configs

_NOBODY = {"root", "admin", "user", "guest", "ubuntu", "debian", "runner", "jovyan", "localhost"}
_HOME = re.compile(r"[/\\](?:home|Users)[/\\]+([\w.-]+)")


def private_names(paths: Iterable[str], hosts: Iterable[str]) -> set[str]:
    """This user's and machine's, and those in the `paths` and `hosts` of runs made elsewhere.

    A user called `max` or `adam` is left out: the word names nobody, and code needs it.
    """
    names = {Path.home().name, *(name for path in paths for name in _HOME.findall(path))}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.add(getuser())
    for host in (socket.gethostname(), *hosts):
        names |= {host, host.partition(".")[0]} - {"0.0.0.0", "127.0.0.1"}
    configs = " ".join(p.read_text("utf-8") for p in packaged_configs().rglob("*.yaml"))
    common = {*re.findall("[a-z0-9]+", configs.lower()), *dir(builtins), *keyword.kwlist, *_NOBODY}
    return {n for n in names if len(n) > 2 and not n.isdigit() and n.lower() not in common}
