"""Showing log messages, in the command and in its jobs."""

import logging
import sys


def show_messages() -> None:
    """Print each distinct message once, since a sweep's cells repeat the same warnings."""
    shown: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_shown = record.getMessage() in shown
        shown.add(record.getMessage())
        return not was_shown and not record.name.startswith("submitit")  # which prints its own

    handler = logging.StreamHandler(_CurrentStderr())
    handler.addFilter(is_new)
    logging.basicConfig(format="%(message)s", handlers=[handler])
    logging.getLogger("byzlab").setLevel(logging.INFO)


class _CurrentStderr:
    """A progress bar replaces sys.stderr while it is live, to keep messages above itself."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)
