"""Which runs count, when an edit or a retry has left several folders for the same settings."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from byzlab.config.case_names import with_names
from byzlab.report.reading import Run

logger = logging.getLogger(__name__)

_Key = TypeVar("_Key", bound=Hashable)

# A run writes these out once it is assembled, so an illegal one still has them as they were typed.
_DERIVED = ("num_clients", "num_byzantine", "f")


def group_by(runs: Iterable[Run], key: Callable[[Run], _Key]) -> dict[_Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def current(runs: Sequence[Run]) -> list[Run]:
    """One run for each setting and seed, from the source version that was last requested."""
    kept, outdated = [], 0
    for rivals in _rival_groups(_resolve_failures(runs)):
        newest = _newest_version(rivals)
        outdated += sum(not r.failed for r in rivals) - sum(not r.failed for r in newest)
        for copies in group_by(newest, lambda run: (run.setup, run.settings.get("seed"))).values():
            kept.append(
                max(copies, key=lambda run: (not run.failed, bool(run.cases), run.requested))
            )
    if outdated:
        logger.warning(
            "left out %d older %s, made by another version of the source than was last requested",
            outdated,
            "run" if outdated == 1 else "runs",
        )
    return sorted(_latest_names(kept), key=lambda run: str(run.path))


def _rival_groups(runs: Sequence[Run]) -> Iterable[list[Run]]:
    """Runs that differ only in seed, or in a parameter that an edit added or removed."""
    setups = group_by(runs, lambda run: run.setup)
    families = defaultdict(list)
    for setup in setups:
        parts = frozenset(item for item in setup if item[0].endswith((".name", "._target_")))
        families[parts].append(setup)
    for family in families.values():
        shared = set.intersection(*({key for key, _ in setup} for setup in family))
        rivals: dict[Hashable, list[Run]] = defaultdict(list)
        for setup in family:
            rivals[frozenset(item for item in setup if item[0] in shared)] += setups[setup]
        yield from rivals.values()


def _newest_version(rivals: Sequence[Run]) -> list[Run]:
    # Versions are compared part by part: a run that failed early has no hash of its data.
    version: dict[str, str] = {}
    kept = []
    for run in sorted(rivals, key=lambda run: run.requested, reverse=True):
        if all(version.get(part, digest) == digest for part, digest in run.sources.items()):
            version |= run.sources
            kept.append(run)
    return kept


def _latest_names(runs: Sequence[Run]) -> list[Run]:
    """A case has the name that was last requested for any of its runs, and seeds share names."""
    named = sorted((run for run in runs if run.cases), key=lambda run: run.requested)
    ablated: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run in named:
        for case in run.cases:
            ablated[run.experiment, case.axis].update(case.keys)

    def which(run: Run, axis: str) -> Hashable:
        keys = {
            f"{k}.name" if f"{k}.name" in run.settings else k for k in ablated[run.experiment, axis]
        }
        prefixes = tuple(f"{key}." for key in keys)
        values = frozenset(
            item for item in run.settings.items() if f"{item[0]}.".startswith(prefixes)
        )
        return run.experiment, axis, values

    latest = {which(run, case.axis): case for run in named for case in run.cases}
    names = {run.setup: [latest[which(run, case.axis)] for case in run.cases] for run in named}
    return [
        replace(run, config=with_names(run.config, names[run.setup])) if run.setup in names else run
        for run in runs
    ]


def _resolve_failures(runs: Sequence[Run]) -> list[Run]:
    """Give each failed run the derived values that it would have had."""
    if not any(run.failed for run in runs):
        return list(runs)
    kin = group_by((run for run in runs if not run.failed), _as_typed)
    resolved = []
    for run in runs:
        if run.failed:
            known = {key: run.settings.get(key) for key in _DERIVED}
            if any(key.startswith("scenario.") and key != "scenario.name" for key in run.settings):
                known["num_byzantine"] = None  # The scenario's groups decide it.
            if known["f"] is None:
                known["f"] = known["num_byzantine"]
            known = {key: value for key, value in known.items() if value is not None}
            for twin in kin.get(_as_typed(run), ()):
                if known.items() <= twin.settings.items():
                    known = {key: twin.settings[key] for key in _DERIVED if key in twin.settings}
                    break
            run = replace(run, settings={**run.settings, **known})
        resolved.append(run)
    return resolved


def _as_typed(run: Run) -> frozenset[tuple[str, object]]:
    return run.setup - {(key, run.settings.get(key)) for key in _DERIVED}
