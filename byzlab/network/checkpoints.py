"""A worker's side of the server's checkpoints."""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from byzlab.core.archive import read_archive, write_archive
from byzlab.core.files import replacing
from byzlab.errors import InputError


class Checkpoints:
    """Kept momentum would give away the updates that secret sharing hides, so it is never sent."""

    def __init__(self, results_dir: str, run: str, clients: list[int]) -> None:
        if not re.fullmatch("[0-9a-f]{16}", run):
            raise InputError("the server gave its run a name that byzlab's never have")
        name = f"{run}-{sha256(repr(clients).encode()).hexdigest()[:8]}"
        self._folder = Path(results_dir).expanduser() / ".workers" / name

    def save(self, number: int, state: Any) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._folder / f"{number}.npz") as file:
            write_archive(file, state)
        # The one before stays, since the server may die before it has written its own.
        self._remove(self._numbers()[:-2])

    def rewind_to(self, number: int) -> Any:
        """The latest state that isn't ahead of this checkpoint of the server's, if there is one."""
        self._remove([saved for saved in self._numbers() if saved > number])
        left = self._numbers()
        return read_archive(self._folder / f"{left[-1]}.npz") if left else None

    def clear(self) -> None:
        self._remove(self._numbers())
        with suppress(OSError):  # There may be none, or other workers' folders beside it.
            self._folder.rmdir()
            self._folder.parent.rmdir()

    def _numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self._folder.glob("[0-9]*.npz"))

    def _remove(self, numbers: list[int]) -> None:
        for number in numbers:
            (self._folder / f"{number}.npz").unlink()
