"""Running the checks on a defence: all in one call, or one at a time under pytest."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from byzlab.errors import InputError

from ..base import Aggregator, PreAggregator, Stage
from ..defence import Defence, create
from .checks import ALWAYS, IF_CLAIMED
from .subject import Subject

Checkable = str | Defence | Stage | Callable[[], Defence | Stage]

_ROWS = (16, 27)  # torch.cdist, for one, changes its method above 25 rows


@dataclass(frozen=True)
class Case:
    """One check at one n. Calling it raises `AssertionError` on failure; `str` gives its id."""

    check: Callable[[Subject], None]
    subject: Subject
    claim: str | None = None

    def __str__(self) -> str:
        return f"{self.subject.name}-{self.check.__name__}-n{self.subject.n}"

    def __call__(self) -> None:
        try:
            self.check(self.subject)
        except Exception as error:
            reason = str(error) if isinstance(error, AssertionError) else f"it raised {error!r}"
            note = f" (if that is by design, leave '{self.claim}' out of its claims)"
            raise AssertionError(f"{self}: {reason}{note if self.claim else ''}") from error


def defence_checks(defence: Checkable, *, rounds: int = 6, device: str = "cpu") -> list[Case]:
    """The cases that `check_defence` runs, for `pytest.mark.parametrize(..., ids=str)`."""
    if rounds < 2:
        raise InputError(f"rounds must be 2 or more, not {rounds}")
    cases = []
    for n in _ROWS:
        subject = Subject(lambda: _fresh(defence).of_one_group(), n, rounds, device)
        cases += [Case(check, subject) for check in ALWAYS]
        for claim, checks in IF_CLAIMED.items():
            cases += [Case(check, subject, claim) for check in checks if claim in subject.claims]
    return cases


def check_defence(defence: Checkable, *, rounds: int = 6, device: str = "cpu") -> None:
    """Raise one `AssertionError` that lists every check that the defence fails.

    `defence` is an aggregator's name, a `Defence`, a rule, a pre-aggregator (tested before the
    median), or a class or function that makes one. The kit sets f itself, and works on copies.
    Each check plays `rounds` rounds, which should outlast the rule's warm-up.
    """
    failures = []
    for case in defence_checks(defence, rounds=rounds, device=device):
        try:
            case()
        except AssertionError as failure:
            failures.append(failure)
    if failures:
        lines = "\n".join(f"  {failure}" for failure in failures)
        raise AssertionError(f"{len(failures)} checks failed:\n{lines}") from failures[0]


def _fresh(given: Any) -> Defence:
    match given:
        case str():
            return create(given)
        case Defence():
            return deepcopy(given)
        case Aggregator():
            return Defence(deepcopy(given))
        case PreAggregator():
            return Defence(create("median").rule, [deepcopy(given)])
        case _ if callable(given):
            return _fresh(given())
    raise InputError(f"the kit takes a name, a Defence, a stage or a factory, not {given!r}")
