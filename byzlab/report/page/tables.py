"""A section's table under each metric. The page only hides and orders what is worked out here."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from byzlab.errors import InputError
from byzlab.report.formats import csv_text
from byzlab.report.metrics import lookup
from byzlab.report.overview import NOTABLE_FIELDS
from byzlab.report.reading import Run
from byzlab.report.sections import Section
from byzlab.report.tables import Table, build_table


def tables_of(section: Section) -> Iterator[Table]:
    """The section's own table, then the same layout under the other metrics that its runs have."""
    if (own := section.table) is None:
        return
    yield own
    ended = [run for run in section.runs if not run.failed]
    layout = {
        "rows": [key for key in own.row_keys if key != "metric"],
        "cols": [key for key in own.col_keys if key != "metric"],
    }
    for field in dict.fromkeys([*(run.summary["headline"] for run in ended), *NOTABLE_FIELDS]):
        is_defined = any(lookup(run.summary, field) is not None for run in ended)
        if is_defined and [field] != own.spec.metric:
            with suppress(InputError):  # The method to test against may lack this metric.
                yield build_table(
                    section.runs, own.spec.model_copy(update={**layout, "metric": [field]})
                )


def table_data(table: Table, name: str, numbers: Mapping[Run, int]) -> dict[str, Any]:
    sheet = table.sheet(paper=False)
    records = list(table.records())
    csv_head = csv_text(records[:1]).partition("\n")[0]
    cells = []
    places = product(enumerate(table.rows), enumerate(table.cols))
    for ((y, row), (x, col)), record in zip(places, records, strict=True):
        cell, entry = table.cells[row, col], sheet.entries[y][x]
        cells.append(
            {
                "text": str(entry),
                "bold": entry.bold,
                "value": record["mean"],
                "runs": [numbers[run] for run in cell.members],
                "csv": csv_text([record]).removeprefix(f"{csv_head}\n"),
            }
        )
    return {
        "title": table.title,
        "field": table.metrics[0].traced,
        "caption": sheet.caption,
        "below": [*sheet.legend, *(f"Note: {note}." for note in sheet.notes)],
        "rowKeys": table.row_keys,
        "colKeys": table.col_keys,
        "rows": table.rows,
        "cols": table.cols,
        "corner": sheet.corner,
        "stubs": sheet.stubs,
        "heads": sheet.heads,
        "cells": cells,
        "csvHead": csv_head,
        "latex": table.to_latex(name),
    }
