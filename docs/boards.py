"""The stored boards as a page of the site."""

from dataclasses import replace

from byzlab.leaderboard.board import Board, shipped_boards
from byzlab.leaderboard.results import read_rows
from byzlab.leaderboard.sheets import sheets
from byzlab.report.formats import markdown

_FIRST = "quick", "standard"
# The tables need the whole width, and a figure must not part from its spread.
_LAYOUT = (
    "---\nhide: [navigation]\n---\n\n<style>.md-grid { max-width: 84rem } "
    ".md-typeset table:not([class]) :is(th, td) "
    "{ min-width: 0; padding: 0.3em 0.6em } td:nth-child(-n+4) { white-space: nowrap }</style>"
)


def page():
    """The site's page of every shipped board. A caption or note appears once for each board."""
    parts = [
        _LAYOUT,
        "# Leaderboard tables",
        "`byzlab leaderboard BOARD --details` prints these tables. "
        "[The leaderboard](leaderboard.md#method) explains their columns.",
    ]
    for board in map(Board.read, dict.fromkeys([*_FIRST, *shipped_boards()])):
        whole, *by_federation = sheets(board, read_rows(board), details=True).values()
        parts += [f"## `{board.name}`", markdown(whole)]
        for name, table in zip(board.federations, by_federation, strict=False):  # none if only one
            notes = [note for note in table.notes if note not in whole.notes]
            parts += [f"### {name}", markdown(replace(table, caption="", notes=notes))]
    return "\n\n".join(part.strip() for part in parts) + "\n"
