"""Scores and tables for the terminal."""

import math
from collections.abc import Sequence
from textwrap import fill

KNOWLEDGE = {
    "OWN_DATA": "its own data",
    "COLLUDERS": "its colluders' updates",
    "ALL_UPDATES": "every update",
    "DEFENCE": "the defence itself",
}
WIDTH = 100


def score_text(metric: str, value: float) -> str:
    if math.isinf(value):
        return "destroyed"
    return share_text(value) if "accuracy" in metric else f"{value:,.6g}"


def share_text(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def labelled(rows: Sequence[tuple[str, str]]) -> str:
    indent = max(len(label) for label, _ in rows) + 2
    return "\n".join(
        fill(text, WIDTH, initial_indent=label.ljust(indent), subsequent_indent=" " * indent)
        for label, text in rows
        if text
    )


def in_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
