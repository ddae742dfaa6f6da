"""What all trackers do: choose the numbers, catch up with the log, and never fail a run."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, ClassVar, Self

from byzlab.config.settings import decisive
from byzlab.errors import describe
from byzlab.measures.base import Measure
from byzlab.store.folder import RunFolder
from byzlab.store.tracking import read_sent, write_sent

logger = logging.getLogger(__name__)

Scalars = dict[str, float]

PROJECT = "byzlab"  # unless the tracker's own settings name another

# Fields that hold named numbers; the other mappings are by client, and would be a chart for each.
_NESTED = re.compile("attack|defence|client_(?!tests).*")
_NOT_SCALARS = ("round", "format_version")


class Tracker(Measure):
    """A subclass opens the run `self.sent.id`, writes to it and closes it."""

    name: ClassVar[str]

    def __init__(self, folder: RunFolder, config: Mapping[str, Any]) -> None:
        self.folder, self.settings = folder, decisive(config)
        self.experiment: str | None = config["experiment"].get("name")
        self.sent = read_sent(folder, self.name)
        self._is_open = self._has_failed = False

    def open(self) -> int:
        """Start or continue the tracker's run, and return the last round that it has."""
        raise NotImplementedError

    def write(self, round_number: int, scalars: Scalars) -> None:
        raise NotImplementedError

    def close(self, status: str, scalars: Scalars) -> None:
        """With the summary's status and numbers. Without a summary, the run was `interrupted`."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        with self._sparing_the_run():
            write_sent(self.folder, self.name, self.sent)  # A read-only folder fails here.
            self.sent.rounds, self.sent.has_summary = self.open(), False
            self._is_open = True
            write_sent(self.folder, self.name, self.sent)
            for row in self.folder.read_rounds():
                self.after_logging(row)
        return self

    def after_logging(self, row: Mapping[str, Any]) -> None:
        # A resumed run plays the rounds after its checkpoint again, to the same numbers.
        if not self._has_failed and row["round"] > self.sent.rounds:
            with self._sparing_the_run():
                self.write(row["round"], scalars_of(row))
                self.sent.rounds = row["round"]

    def __exit__(self, *_: object) -> None:
        if self._is_open:
            with self._sparing_the_run():
                summary = self.folder.read_summary() or {"status": "interrupted"}
                self.close(summary["status"], scalars_of(summary))
                has_ended = summary["status"] in ("finished", "diverged")
                self.sent.has_summary = has_ended and not self._has_failed
                write_sent(self.folder, self.name, self.sent)

    @contextmanager
    def _sparing_the_run(self) -> Iterator[None]:
        """An error that reached the runner would count as the defence's, and as its worst case."""
        try:
            yield
        except Exception as error:
            if not self._has_failed:
                message = "warning: %s failed (%s). Repeat the command later to send what it lacks"
                logger.warning(message, self.name, describe(error))
            self._has_failed = True


def scalars_of(fields: Mapping[str, Any]) -> Scalars:
    named = [key for key in fields if _NESTED.fullmatch(key) and isinstance(fields[key], Mapping)]
    nested = {f"{key}/{name}": value for key in named for name, value in fields[key].items()}
    return {
        name: float(value)
        for name, value in {**fields, **nested}.items()
        if isinstance(value, Real) and name not in _NOT_SCALARS
    }
