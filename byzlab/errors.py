"""Errors that the user can fix, which the commands print as one line."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting, argument or file is wrong, and the message says how."""


class TooFewRows(InputError):
    """A rule's condition on n and f fails: an error at start-up, a skipped round later."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one or else all of them."""
    names = sorted(known)
    by_lower_case = {option.lower(): option for option in names}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        hint = f"did you mean '{by_lower_case[nearest[0]]}'?"
    else:
        hint = f"choose from {', '.join(names)}" if names else "there are none to set"
    return InputError(f"unknown {kind} '{name}'; {hint}")
