"""`python -m docs.boards` writes the stored boards into the README and the manual."""

import re
from pathlib import Path

from byzlab.leaderboard.board import Board
from byzlab.leaderboard.results import read_rows
from byzlab.leaderboard.sheets import sheets
from byzlab.report.formats import markdown

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs" / "leaderboard.md"

_BLOCK = re.compile(r"(<!-- board (\S+)(?: top (\d+))? -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page):
    """A top is the board's main table alone."""

    def block(found):
        board, top = Board.read(found[2]), found[3] and int(found[3])
        rows = read_rows(board)
        tables = sheets(board, rows, not top, top).values() if rows else ()
        return found[1] + "".join(f"\n{markdown(table)}" for table in tables) + "\n" + found[4]

    return _BLOCK.sub(block, page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
