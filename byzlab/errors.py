"""Errors that the user can fix, which the commands print as one line."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from traceback import walk_tb

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class InputError(ValueError):
    """A setting, argument or file is wrong, and the message says how."""


class Illegal(InputError):
    """A method doesn't apply to this run, by design. In a sweep that is a dash, not a failure."""


class TooFewRows(Illegal):
    """A rule's condition on n and f fails: an error at start-up, a skipped round later."""


class CannotCopy(InputError):
    """A method holds something that a rehearsal or a trial would have to share with it."""


class BeyondMemory(InputError):
    """A run's state can't fit here. `needed` is in bytes."""

    def __init__(self, message: str, needed: float = 0) -> None:
        super().__init__(message)
        self.needed = needed


class Damaged(InputError):
    """A stored file is not as it was written. Without a reason, it is missing."""

    def __init__(self, file: object, reason: str | None = None) -> None:
        super().__init__(file, reason)

    def __str__(self) -> str:
        file, reason = self.args
        return f"{file} is missing" if reason is None else f"{file} is damaged ({reason})"


class Killed(InputError):
    """A run's process died."""


def blame_for(error: BaseException) -> str:
    """Where a run's failure lies.

    With the `machine`, so that another try may go well; with `copying` the defence; with the
    `server` or its defence, in a round; with the `clients` or their attack; or with the `setup`.
    """
    if isinstance(error, CannotCopy):
        return "copying"
    is_short = "OutOfMemory" in type(error).__name__ or "can't allocate memory" in str(error)
    if is_short or isinstance(error, Killed | MemoryError) or getattr(error, "errno", 0) in NO_ROOM:
        return "machine"
    if error.__cause__ is not None and blame_for(error.__cause__) == "machine":
        return "machine"
    calls = {frame.f_code.co_qualname for frame, _ in walk_tb(error.__traceback__)}
    if "_play" not in calls:
        return "setup"
    of_clients = {"Host.handle", "Host.release", "Gossip._train", "Forger.forge"}
    return "clients" if calls & of_clients and "Defence.step" not in calls else "server"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one or else all of them."""
    names = sorted(known)
    by_lower_case = {option.lower(): option for option in names}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        hint = f"did you mean '{by_lower_case[nearest[0]]}'?"
    else:
        hint = f"choose from {', '.join(names)}" if names else "there are none to set"
    return InputError(f"unknown {kind} '{name}'; {hint}")


def first_line(error: Exception) -> str:
    """The first sentence of another library's message."""
    return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__


def describe(error: Exception) -> str:
    """An error in one line."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())
