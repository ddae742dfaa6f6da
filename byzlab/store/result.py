"""A run that has ended, read without torch."""

from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from filelock import FileLock

from byzlab.config.composition import Config
from byzlab.store.caveats import warnings_of
from byzlab.store.folder import RunFolder
from byzlab.store.integrity import check_folder


@dataclass(frozen=True)
class Result:
    path: Path
    config: Config
    summary: dict[str, Any]
    reused: bool  # it had already ended, so nothing was trained

    def __repr__(self) -> str:
        name = self.summary["headline"]
        outcome = f"{self.summary['status']}, {name}={self.summary[name]}"
        return f"Result({outcome}, path={str(self.path)!r})"

    def _repr_html_(self) -> str:
        facts = {"status": f"{self.summary['status']} after {self.summary['rounds']} rounds"}
        for name in (self.summary["headline"], "loss", "attack_success", "false_alarm_rate"):
            if self.summary.get(name) is not None:
                facts[name] = f"{self.summary[name]:.4g}"
        facts |= {"warnings": "; ".join(warnings_of(self.summary)), "path": str(self.path)}
        row = '<tr><th>{}</th><td style="text-align: left">{}</td></tr>'
        rows = (row.format(escape(name), escape(text)) for name, text in facts.items() if text)
        return f"<table>{''.join(rows)}</table>"


def stored_result(folder: RunFolder, config: Config) -> Result | None:
    """The result in `folder`, if its run has ended. The folder may be read-only."""
    if result := read_result(folder, config):
        with suppress(OSError), FileLock(folder.lock):
            note_request(folder, config)
    return result


def read_result(folder: RunFolder, config: Config) -> Result | None:
    if (summary := folder.read_summary()) is None or summary["status"] == "failed":
        return None
    check_folder(folder, summary)
    return Result(folder.path, config, summary, reused=True)


def note_request(folder: RunFolder, config: Config) -> None:
    folder.mark_requested()
    folder.checkpoint.unlink(missing_ok=True)  # left by a kill just after the summary
    if config["experiment"]:  # A report lays its tables out by the experiment that last asked.
        folder.amend_config("experiment", config["experiment"])
