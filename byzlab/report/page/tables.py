"""A section's table under each metric. The page only hides and orders what is worked out here."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from byzlab.errors import InputError
from byzlab.report.cells import NO_RESULT, Cell
from byzlab.report.formats import csv_text
from byzlab.report.keys import Labels
from byzlab.report.overview import notable_fields
from byzlab.report.reading import Run
from byzlab.report.sections import Section
from byzlab.report.tables import RANK, Table, build_table


def tables_of(section: Section) -> Iterator[Table]:
    """The section's own table, then the same layout under the other metrics that its runs have."""
    if (own := section.table) is None:
        return
    yield own
    sides = {"rows": own.spec.rows, "cols": own.spec.cols}
    layout = {side: keys and [k for k in keys if k != "metric"] for side, keys in sides.items()}
    for field in notable_fields(section.runs):
        if [field] != own.spec.metric:
            with suppress(InputError):  # The method to test against may lack this metric.
                yield build_table(
                    section.runs, own.spec.model_copy(update={**layout, "metric": [field]})
                )


def table_data(table: Table, name: str, numbers: Mapping[Run, int]) -> dict[str, Any]:
    sheet = table.sheet(paper=False)
    records = list(table.records())
    csv_head = csv_text(records[:1]).partition("\n")[0]
    across = table.headings(table.col_keys, table.cols, paper=False)
    cells = []
    places = product(enumerate(table.rows), enumerate(table.cols))
    for ((y, row), (x, col)), record in zip(places, records, strict=True):
        cell, entry = table.cells[row, col], sheet.entries[y][x]
        cells.append(
            {
                "text": str(entry),
                "bold": entry.bold,
                "merit": _merit(cell),
                "why": "; ".join(cell.reasons),
                "runs": [numbers[run] for run in cell.members],
                "csv": csv_text([record]).removeprefix(f"{csv_head}\n"),
            }
        )
    return {
        "title": table.title,
        "field": table.metrics[0].traced,
        "caption": sheet.caption,
        "below": [*sheet.legend, *(f"Note: {note}." for note in sheet.notes)],
        "log": table.spec.log,
        "colKeys": across.corner(),
        "cols": across.stubs(),
        "signs": [_sign(table, col) for col in table.cols],
        "corner": sheet.corner,
        "stubs": sheet.stubs,
        "heads": sheet.heads,
        "cells": cells,
        "csvHead": csv_head,
        "latex": table.to_latex(name),
    }


def _sign(table: Table, col: Labels) -> int:
    """1 if the first sort by this column puts its highest number first, and -1 if its lowest."""
    is_rank = table.attack_at(table.rows[0], col) == RANK
    return -1 if is_rank else table.cells[table.rows[0], col].metric.sign or 1


def _merit(cell: Cell) -> tuple[float, float] | None:
    """What a column is sorted by, higher being better. None for a cell that says nothing."""
    if cell.rank is not None:
        return 0, -cell.rank
    if cell.status in {*NO_RESULT, "n/a"}:
        return None
    return cell.merit if cell.metric.sign else (cell.merit[0], cell.mean or 0)
