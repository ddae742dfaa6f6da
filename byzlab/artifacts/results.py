"""Which of a folder's runs go into an artifact, and their copies without the author's paths."""

import json
from collections.abc import Mapping
from pathlib import Path

from byzlab.artifacts.anonymiser import Anonymiser
from byzlab.artifacts.checks import check_run
from byzlab.config.composition import Config
from byzlab.errors import Damaged, InputError
from byzlab.report.reading import Run, read_run, read_runs
from byzlab.report.versions import current, group_by
from byzlab.store.folder import RunFolder, json_line
from byzlab.store.integrity import log_digest

_DETAILS = ".details"  # an audit's runs that its table leaves out


def choose_runs(root: Path) -> dict[Run, str]:
    """The runs that count in their own folder, by their paths under `root`. None may be damaged."""
    found = read_runs(root)
    for folder in {run.path.parent / _DETAILS for run in found if run.path != root}:
        found += read_runs(folder) if folder.is_dir() else ()
    if not found:
        raise InputError(f"there is no ended run under {root}")
    read, chosen = {run.path for run in found}, {}
    for folder, runs in group_by(found, lambda run: run.path.parent).items():
        for skipped in folder.glob("*/summary.json") if folder.is_relative_to(root) else ():
            if skipped.parent not in read and RunFolder(skipped.parent).config.exists():
                read_run(skipped.parent)  # which says what is wrong with it
        for run in current(runs):
            try:
                check_run(run)
            except Damaged as damage:
                raise InputError(f"{damage}: restore it, or run it again") from damage
            chosen[run] = (
                run.path.name if run.path == root else run.path.relative_to(root).as_posix()
            )
    return chosen


def copy_run(run: Run, config: Config, place: int, copy: RunFolder, anonymiser: Anonymiser) -> None:
    """Its `place` in the order of requests stands for the time of its own."""
    copy.path.mkdir(parents=True)
    copy.write_config(anonymiser.value(config))
    copy.requested.write_text(f"{place}\n")
    summary = anonymiser.value(dict(run.summary))
    if "settings_hash" in summary:
        summary["settings_hash"] = copy.stored_settings_hash()
    if not run.failed:
        with copy.rounds.open("wb") as log:
            log.writelines(_clean(line, anonymiser) for line in run.folder.log_lines())
        summary["rounds_sha256"] = log_digest(copy)[1]
    copy.write_summary(summary)


def _clean(line: bytes, anonymiser: Anonymiser) -> bytes:
    """Nearly every line is numbers, and needs no parsing."""
    text = line.decode()
    if "/" not in text and "\\" not in text and anonymiser.words(text) == text:
        return line
    row: Mapping[str, object] = anonymiser.value(json.loads(line))
    return json_line(row)
