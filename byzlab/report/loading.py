"""Result folders as a DataFrame, and as the runs that a table or figure is drawn from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from byzlab.errors import InputError
from byzlab.report.cases import NamedCases
from byzlab.report.grouping import differing
from byzlab.report.keys import Where, select, value_of
from byzlab.report.reading import Run, flatten, read_runs
from byzlab.report.versions import current

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | pd.DataFrame | list[Run]"

_LEADING = ("aggregator", "pre", "attack", "dataset", "seed", "status", "accuracy")
_BY_CLIENT = (
    "roles",
    "client_tests",
    "stopped_at",
)  # one column each, however many clients there are


def load(
    results_dir: str | Path, *, superseded: bool = False, rounds: bool = False
) -> "pd.DataFrame":
    """One row per run: its options' names, its settings by dotted key, its summary and `path`.

    Runs that a later source version or a retry replaced are left out. With `superseded`, they
    stay, and the column `current` tells them apart.

    With `rounds`, one row per run and round: the round's fields, with the options' names, `path`
    and the settings in which the runs differ.
    """
    import pandas as pd

    found = read_runs(results_dir)
    counted = current(found)
    if rounds:
        chosen = found if superseded else counted
        frame = pd.DataFrame(list(_by_round(chosen)))
        if superseded and len(frame):
            frame["current"] = frame["path"].isin({str(run.path) for run in counted})
        return frame if len(frame) else frame.reindex(columns=[*_LEADING[:5], "round", "path"])
    cases = NamedCases(counted).keys
    if superseded:
        named = {run.path: run for run in counted}
        records = [
            _record(named.get(run.path, run), cases) | {"current": run.path in named}
            for run in found
        ]
    else:
        records = [_record(run, cases) for run in counted]
    frame = pd.DataFrame(records)
    return frame.reindex(columns=list(dict.fromkeys([*_LEADING, *frame.columns, "path"])))


def gather(source: Source, where: Where | None = None) -> list[Run]:
    """The runs under a folder, or those of a frame from `load`, that pass the filter."""
    if isinstance(source, str | Path):
        runs = current(read_runs(source))
    elif isinstance(source, list):
        runs = source
    else:
        runs = current([run for path in source["path"] for run in read_runs(path)])
    if not runs:
        place = f"under {source}" if isinstance(source, str | Path) else "in the frame"
        raise InputError(f"there is no ended run {place}")
    return select(runs, where) if where else runs


def _by_round(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    runs = [run for run in runs if not run.failed]
    keys = dict.fromkeys([*_LEADING[:5], *NamedCases(runs).keys, *differing(runs)])
    for run in runs:
        about = {key: value_of(run, key) for key in keys}
        for row in run.rounds():
            row.pop("format_version", None)
            # A round has its own `attack` and `f`, which are not the settings of those names.
            fields = {
                f"round_{name}" if name in (*about, "f") else name: v for name, v in row.items()
            }
            yield {**about, **fields, "path": str(run.path)}


def _record(run: Run, cases: Sequence[str]) -> dict[str, Any]:
    groups = [key.removesuffix(".name") for key in run.settings if key.endswith(".name")]
    summary = dict(run.summary)
    del summary["format_version"]
    summary["rounds_played"] = summary.pop("rounds", None)
    whole = {name: summary.pop(name) for name in _BY_CLIENT if name in summary}
    names = {group: value_of(run, group) for group in (*groups, "experiment", *cases)}
    return {**flatten(summary), **whole, **run.settings, **names, "path": str(run.path)}
