"""Result folders as a DataFrame, and as the runs that a table or figure is drawn from."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from byzlab.errors import InputError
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


def load(results_dir: str | Path, *, superseded: bool = False) -> "pd.DataFrame":
    """One row per run: its options' names, its settings by dotted key, its summary and `path`.

    Runs that a later source version or a retry replaced are left out. With `superseded`, they
    stay, and the column `current` tells them apart.
    """
    import pandas as pd

    found = read_runs(results_dir)
    counted = current(found)
    if superseded:
        paths = {run.path for run in counted}
        records = [_record(run) | {"current": run.path in paths} for run in found]
    else:
        records = [_record(run) for run in counted]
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


def _record(run: Run) -> dict[str, Any]:
    groups = [key.removesuffix(".name") for key in run.settings if key.endswith(".name")]
    summary = dict(run.summary)
    del summary["format_version"]
    summary["rounds_played"] = summary.pop("rounds", None)
    whole = {name: summary.pop(name) for name in _BY_CLIENT if name in summary}
    names = {group: value_of(run, group) for group in (*groups, "experiment")}
    return {**flatten(summary), **whole, **run.settings, **names, "path": str(run.path)}
