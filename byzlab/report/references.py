"""The papers of the methods that runs use.

In references.bib, blank lines separate entries, and a comment above each lists its classes.
"""

import re
from collections.abc import Iterable
from importlib.resources import files

from byzlab.report.keys import group_of
from byzlab.report.reading import Run

HEADING = "% Written by byzlab report, which overwrites this file."
METHOD_GROUPS = (
    *("aggregator", "pre", "repair", "attack", "scenario"),
    *("algorithm", "compression", "selection"),
)
_DEFAULTS = ("plain", "uniform")  # Nobody looks for their papers.


def entries() -> dict[str, str]:
    """The BibTeX entries, by the name of the class that they cite."""
    text = files("byzlab.report").joinpath("references.bib").read_text(encoding="utf-8")
    blocks = text.strip().split("\n\n")
    return {name: block for block in blocks for name in block.partition("\n")[0].split()[1:]}


def bibliography(runs: Iterable[Run]) -> tuple[str, list[str]]:
    """A .bib file's text, and the methods that it has no entry for."""
    known, cited, uncited = entries(), set(), set()
    for option, target in {method for run in runs for method in _methods(run)}:
        # The code decides, since an option's name outlives an override of its `_target_`.
        shipped = re.split("[.:]", target)[-1] if target.startswith("byzlab.") else None
        if shipped in known:
            cited.add(known[shipped])
        elif shipped is None:
            uncited.add(f"{option} ({target})")
        elif shipped != "Composed" and option not in _DEFAULTS:  # Its parts are cited.
            uncited.add(option)
    in_order = [entry for entry in dict.fromkeys(known.values()) if entry in cited]
    return "\n\n".join([HEADING, *in_order]) + "\n", sorted(uncited)


def _methods(run: Run) -> Iterable[tuple[str, str]]:
    """Each option's name and `_target_`, at any depth."""
    for key in run.code_keys:
        node, _, leaf = key.rpartition(".")
        if leaf == "_target_" and group_of(key) in METHOD_GROUPS:
            option = run.settings.get(f"{node}.name", node.rpartition(".")[2])
            yield str(option), str(run.settings[key])
