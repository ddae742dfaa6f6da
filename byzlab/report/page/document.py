"""Putting the page together."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from byzlab.report.formats import latex
from byzlab.report.outcomes import OUTCOMES
from byzlab.report.page.audits import findings
from byzlab.report.page.packing import packed, packed_bytes
from byzlab.report.page.runs import run_data
from byzlab.report.page.tables import table_data, tables_of
from byzlab.report.palette import COLOURS
from byzlab.report.reading import Run
from byzlab.report.sections import Section

_ASSETS = Path(__file__).parent / "assets"


def document(
    sections: Sequence[Section], runs: Sequence[Run], everything: Sequence[Run], root: Path
) -> str:
    """`runs` are those of `everything` that passed the report's filter."""
    tables = [(s.name, list(tables_of(s))) for s in sections if s.table is not None]
    fields = [metric.traced for _, each in tables for table in each for metric in table.metrics]
    data = run_data(runs, root, fields)
    numbers = {run: number for number, run in enumerate(data.runs)}
    index = {
        "sections": [
            {"name": name, "tables": [table_data(table, name, numbers) for table in each]}
            for name, each in tables
        ],
        "perBlock": data.per_block,
        "outcomes": list(OUTCOMES.items()),
        "colours": COLOURS,
    }
    published = [
        (c.sheet(paper=False), latex(c.sheet(paper=True), f"{section.name}-published"), c.to_csv())
        for section in sections
        if (c := section.comparison)
    ]
    environment = Environment(
        loader=FileSystemLoader(_ASSETS), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=root.resolve().name,
        runs=len(runs),
        failed=sum(run.ending == "failed" for run in runs),
        illegal=sum(run.is_illegal for run in runs),
        findings=list(findings(runs, everything)),
        first=[each[0].sheet(paper=False) for _, each in tables[:1]],
        published=published,
        blocks={"index": packed(index), **data.blocks, "plotly": _plotly()},
    )


@cache
def _plotly() -> str:
    return packed_bytes(files("plotly").joinpath("package_data/plotly.min.js").read_bytes())
