"""Training some of an artifact's runs again, which runs its code."""

import math
import os
import random
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from byzlab.artifacts.configs import runnable
from byzlab.artifacts.manifest import METHODS, PROJECT, Cell, Manifest
from byzlab.artifacts.processes import in_new_process
from byzlab.config.composition import Config
from byzlab.config.settings import decisive
from byzlab.errors import InputError, describe
from byzlab.report.keys import label_of
from byzlab.report.reading import Run, read_run
from byzlab.store.sources import is_all_shipped

# These are of the machine, or of the files.
_NOT_RESULTS = {"peak_memory_mb", "format_version", "workers_restarted", "state_left_over"}


@dataclass(frozen=True)
class Rerun:
    agrees: bool
    account: str


def sample(runs: Mapping[str, Run], count: int, seed: int) -> list[str]:
    """The defences take turns, and those with the author's own code go first."""
    names = sorted(runs)
    random.Random(seed).shuffle(names)
    names.sort(key=lambda name: is_all_shipped(decisive(runs[name].config)))
    by_defence: dict[str, list[str]] = {}
    for name in names:
        by_defence.setdefault(label_of(runs[name], "aggregator"), []).append(name)
    return [name for turn in zip_longest(*by_defence.values()) for name in turn if name][:count]


def furnish(folder: Path, manifest: Manifest, inputs: Mapping[str, Path]) -> None:
    """Put the reviewer's data where the configs and the code look for it."""
    for name in (".", *manifest.folders):
        (folder / PROJECT / name).mkdir(parents=True, exist_ok=True)
    for name, path in sorted(inputs.items()):
        link = folder / PROJECT / name
        if not any(above.is_symlink() for above in link.parents if above.is_relative_to(folder)):
            link.parent.mkdir(parents=True, exist_ok=True)
            if link.is_dir() and not any(link.iterdir()):
                link.rmdir()
            link.symlink_to(path)


def rerun(run: Run, cell: Cell, folder: Path, device: str | None, tolerance: float) -> Rerun:
    """In a new process and an empty results folder, where there is nothing stored to find."""
    with TemporaryDirectory() as results:
        changes = {"results_dir": results, **({"device": device} if device else {})}
        if data_dir := os.environ.get("BYZLAB_DATA"):  # The process works in another folder.
            changes["data_dir"] = str(Path(data_dir).expanduser().absolute())
        try:
            path, data_hash = in_new_process(_train, dict(run.config), changes, folder, cell.code)
        except InputError as error:
            return Rerun(False, f"it could not be rerun: {error}")
        again = read_run(path)
        found = list(_differences(run, again, tolerance))
    name = run.summary["headline"]
    if not found:
        is_same = run.summary.get("model_sha256") == again.summary["model_sha256"]
        model = "the model is the same to the bit" if is_same else "the model's bits differ"
        return Rerun(True, f"{name} {_shown(again.summary[name])} agrees, and {model}")
    causes = [key for key, was in run.sources.items() if again.sources.get(key, was) != was]
    causes += ["data"] * (cell.data_hash not in (None, data_hash))
    variables = (
        run.summary.get("environment", {}).items() - again.summary.get("environment", {}).items()
    )
    causes += (f"${name}" for name, _ in sorted(variables))
    account = found[0] + f", and {len(found) - 1} more numbers differ" * (len(found) > 1)
    if causes:
        account += f". The code, libraries or values differ for {', '.join(dict.fromkeys(causes))}"
    return Rerun(False, account)


def _train(
    stored: Config, changes: Mapping[str, Any], folder: Path, code: str | None
) -> tuple[Path, str | None]:
    from byzlab.artifacts.data_tracing import values_hash
    from byzlab.runs.assembly import assemble
    from byzlab.runs.runner import execute

    os.chdir(folder / PROJECT)
    try:
        config = runnable(stored, **changes)
        _admit_methods(folder / METHODS)
        if code is not None:  # First, or a reviewer's own module of the same name would be run.
            sys.path.insert(0, str(Path(code).absolute()))
        result = execute(assemble(config))
        assert not result.reused
        return result.path, values_hash(config)
    except (Exception, SystemExit) as error:  # The other process can't import the error's class.
        raise InputError(describe(error) if isinstance(error, Exception) else "it exited") from None


def _admit_methods(folder: Path) -> None:
    """They stand in only for the modules that this copy of byzlab lacks."""
    packages = {up for file in folder.rglob("*.py") for up in file.relative_to(folder).parents[:-1]}
    for package in sorted(packages):
        import_module(".".join(("byzlab", *package.parts))).__path__.append(str(folder / package))


def _differences(run: Run, again: Run, tolerance: float) -> Iterator[str]:
    if run.status != again.status:
        yield f"it ended as {again.status}, not {run.status}"
    headline = {run.summary["headline"]: 0}  # It is named first.
    rows = {row["round"]: row for row in again.rounds()}
    pairs = [("", headline | dict(run.summary), again.summary)]
    pairs += ((f" in round {r['round']}", r, rows.get(r["round"], {})) for r in run.rounds())
    for where, stored, now in pairs:
        for name, value in stored.items():
            if _is_result(name, value) and not _is_close(value, new := now.get(name), tolerance):
                yield f"{name}{where} is {_shown(new)}, not {_shown(value)}"


def _is_result(name: str, value: object) -> bool:
    is_time = name.endswith("seconds") and name != "simulated_seconds"
    return isinstance(value, int | float) and not is_time and name not in _NOT_RESULTS


def _is_close(stored: float, new: Any, tolerance: float) -> bool:
    is_number = isinstance(new, int | float)
    return is_number and math.isclose(stored, new, rel_tol=tolerance, abs_tol=tolerance)


def _shown(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value)
