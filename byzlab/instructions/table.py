"""Instructions by client id, from a table in the config."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from byzlab.core.tasks import Instruction
from byzlab.errors import InputError
from byzlab.instructions.base import Briefing, Policy
from byzlab.instructions.changes import read_changes


class InstructionTable(Policy):
    """A client's entry overrides `default`, which overrides `local`."""

    def __init__(self, default: Any = None, clients: Mapping[Any, Any] | None = None) -> None:
        clients = clients or {}
        for key in clients:
            # Hydra adds an override beside a key that YAML read as a number.
            if isinstance(key, int) and str(key) in clients:
                raise InputError(
                    f"instructions.clients.{key} can be overridden only if its file quotes the id"
                )
        self._default = read_changes(default, "instructions.default")
        self._entries = [
            (_ids(key), read_changes(entry, f"instructions.clients.{key}"))
            for key, entry in clients.items()
        ]

    def check(self, client_ids: Sequence[int]) -> None:
        known, listed = set(client_ids), set()
        for ids, _ in self._entries:
            for client in ids:
                if client not in known:
                    raise InputError(
                        f"instructions.clients: no client has the id {client}; "
                        f"they run from {min(known)} to {max(known)}"
                    )
                if client in listed:
                    raise InputError(f"instructions.clients has two entries for client {client}")
                listed.add(client)

    def instruct(self, briefing: Briefing) -> Mapping[int, Instruction]:
        default = self._default.applied_to(briefing.default)
        listed: dict[int, Instruction] = {}
        for ids, changes in self._entries:
            listed |= dict.fromkeys(ids, changes.applied_to(default))
        return {client: listed.get(client, default) for client in briefing.ids}


def _ids(key: object) -> range:
    if match := re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", str(key).strip()):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last:
            return range(first, last + 1)
    raise InputError(f"instructions.clients: {key!r} is neither an id nor a range such as 5-9")
