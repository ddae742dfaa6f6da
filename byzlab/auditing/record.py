"""An audit's worst case as a file beside its runs, for `report.html` to lead with."""

import json
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byzlab.auditing.findings import name_of
from byzlab.auditing.lineup import full_lineup
from byzlab.auditing.setup import AuditSetup
from byzlab.core.files import replacing
from byzlab.store.folder import json_line
from byzlab.store.migrations import FORMAT_VERSION

if TYPE_CHECKING:
    from byzlab.auditing.audit import Audit


def write_record(audit: "Audit") -> None:
    """Named for the settings alone, so that an edited defence's audit replaces the earlier one."""
    record = {
        "format_version": FORMAT_VERSION,
        "defence": audit.defence,
        "metric": audit.metric,
        "clean": audit.clean_score,
        "worst": audit.worst_score,
        "attack": audit.attack,
        "account": audit.account,
        "attacks_tried": audit.attacks_tried,
        "seeds": audit.setup.seeds,
        "command": audit.command,
        "warnings": audit.warnings,
        "setting": audit.setup.describe(),
        "late": audit.late_score,
        "certified": audit.certified_accuracy,
        "source_hash": audit.clean.runs[0].summary["source_hash"],
    }
    folder = audit.clean.runs[0].folder
    assert folder is not None
    path = folder.path.with_name(f"audit-{folder.path.name.rpartition('-')[0]}.json")
    if audit.is_quick and _has_worse_case(path, record, audit.setup):
        return
    with suppress(OSError), replacing(path) as file:  # Stored results may be read-only.
        file.write(json_line(record))


def _has_worse_case(path: Path, record: dict[str, Any], setup: AuditSetup) -> bool:
    """Whether a whole audit of the same runs has stored one that a quick audit can't find."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored, new = json.loads(path.read_bytes()), json.loads(json_line(record))
        is_same = all(stored[name] == new[name] for name in ("source_hash", "seeds", "clean"))
        is_worse = setup.scale.sign * (new["worst"] - stored["worst"]) > 0
        whole = full_lineup(setup)
        is_beyond = stored["attack"] in map(name_of, chain(*whole.costly, whole.long_shots))
        return is_same and is_worse and is_beyond
    return False
