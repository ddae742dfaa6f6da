"""The stored boards as Markdown. `python -m docs.boards` updates the table in the README."""

import re
from dataclasses import replace
from pathlib import Path

from byzlab.leaderboard.board import Board, shipped_boards
from byzlab.leaderboard.results import read_rows
from byzlab.leaderboard.sheets import sheets
from byzlab.report.formats import markdown

README = Path(__file__).parents[1] / "README.md"

_BLOCK = re.compile(r"(<!-- board (\S+) top (\d+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(text):
    """The text, with a board's first N rules in each `<!-- board NAME top N -->` block."""

    def block(found):
        board = Board.read(found[2])
        [table] = sheets(board, read_rows(board), top=int(found[3])).values()
        return f"{found[1]}\n{markdown(table)}\n{found[4]}"

    return _BLOCK.sub(block, text)


def page():
    """The site's page of every shipped board. A caption or note appears once for each board."""
    parts = [
        "# Leaderboard tables",
        "`byzlab leaderboard BOARD --details` prints these tables. "
        "[The leaderboard](leaderboard.md#method) explains their columns.",
    ]
    for board in map(Board.read, shipped_boards()):
        whole, *by_federation = sheets(board, read_rows(board), details=True).values()
        parts += [f"## `{board.name}`", markdown(whole)]
        for name, table in zip(board.federations, by_federation, strict=False):  # none if only one
            notes = [note for note in table.notes if note not in whole.notes]
            parts += [f"### {name}", markdown(replace(table, caption="", notes=notes))]
    return "\n\n".join(part.strip() for part in parts) + "\n"


if __name__ == "__main__":
    README.write_text(filled(README.read_text(encoding="utf-8")), encoding="utf-8")
