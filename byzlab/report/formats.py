"""A laid-out table as terminal text, Markdown, LaTeX or CSV. Labels stay text in all of them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

# In points: one column of a two-column paper, and a 5.5-inch page of one column.
_COLUMN_WIDTH, _PAGE_WIDTH = 235, 397
_MOST_ROWS = 40  # that fit on a page, under a long caption
# pdfLaTeX refuses these outside a formula.
_SYMBOLS = {
    "≤": "leq",
    "≥": "geq",
    "≈": "approx",
    "∞": "infty",
    "∈": "in",
    "∅": "emptyset",
    "∇": "nabla",
    "√": "surd",
    "⇒": "Rightarrow",
    "↔": "leftrightarrow",
    "⊕": "oplus",
    "✓": "surd",
    "✗": "times",
    "★": "star",
    "ϵ": "epsilon",
    "ς": "varsigma",
    "\N{SCRIPT SMALL L}": "ell",
    "\N{TILDE OPERATOR}": "sim",
    "\N{RING OPERATOR}": "circ",
    "\N{INCREMENT}": "Delta",
}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\ they would be arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    **{character: f"$\\{name}$" for character, name in _SYMBOLS.items()},
    "\N{MINUS SIGN}": "$-$",
    "\N{PRIME}": "$'$",
    "±": r"$\pm$",
    "–": "--",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "≠": r"$\neq$",
    "§": r"$\mathsection$",
}


@dataclass(frozen=True)
class Entry:
    text: str
    spread: str = ""
    marks: str = ""
    remark: str = ""
    bold: bool = False

    def __str__(self) -> str:
        spread = f" ± {self.spread}" if self.spread else ""
        return self.text + spread + self.marks + (f" ({self.remark})" if self.remark else "")


@dataclass(frozen=True)
class TableText:
    caption: str
    corner: list[str]  # the headings over the stubs
    heads: list[list[str]]  # by column, outermost first
    stubs: list[list[str]]  # the row labels, outermost first
    entries: list[list[Entry]]
    legend: list[str]  # belongs in the paper
    notes: list[str]  # for the author
    is_nested: bool = True  # whether a stub heads all the rows that repeat it

    def lines(self) -> Iterator[tuple[bool, list[str], list[Entry]]]:
        """Each row: whether it opens a block, its stubs without those repeated, and its entries."""
        blocks = list(groupby(stub[:1] for stub in self.stubs))
        has_blocks = 2 * len(blocks) <= len(self.stubs)  # Rules between single rows are clutter.
        above: list[str] = []
        for stub, entries in zip(self.stubs, self.entries, strict=True):
            shown = [
                "" if depth < len(stub) and stub[:depth] == above[:depth] else label
                for depth, label in enumerate(stub, start=1)
            ]
            yield has_blocks and bool(above) and stub[0] != above[0], shown, entries
            above = stub if self.is_nested else []

    def column_widths(self) -> list[int]:
        columns = zip(self.heads, zip(*self.entries, strict=True), strict=True)
        return [max(cell_len(str(text)) for text in (*head, *body)) for head, body in columns]

    def stub_widths(self) -> list[int]:
        return [max(map(cell_len, texts)) for texts in zip(self.corner, *self.stubs, strict=True)]


def show(sheet: TableText, console: Console) -> None:
    """A table that is too wide for the terminal continues below, and is never cut."""
    console.print(Text(sheet.caption), soft_wrap=True)
    stubs = sum(width + 3 for width in sheet.stub_widths())
    parts: list[list[int]] = [[]]
    widths = [width + 3 for width in sheet.column_widths()]
    for column, width in enumerate(widths):
        used = stubs + sum(widths[other] for other in parts[-1])
        if console.is_terminal and parts[-1] and used + width > console.width:
            parts.append([])
        parts[-1].append(column)
    for part in parts:
        grid = Grid(box=box.HORIZONTALS, width=stubs + sum(widths[column] for column in part) + 1)
        for heading in sheet.corner:
            grid.add_column(Text(heading))
        for column in part:
            grid.add_column(Text("\n".join(sheet.heads[column])), justify="right")
        for opens_block, stub, entries in sheet.lines():
            if opens_block:
                grid.add_section()
            body = (Text(str(entries[c]), "bold green" if entries[c].bold else "") for c in part)
            grid.add_row(*map(Text, stub), *body)
        console.print(grid, width=grid.width, crop=False)
    for line in (*sheet.legend, *(f"note: {note}" for note in sheet.notes)):
        console.print(Text(line), soft_wrap=True)


def plain_text(sheet: TableText) -> str:
    text = io.StringIO()
    show(sheet, Console(file=text, force_terminal=False, force_jupyter=False))
    return text.getvalue()


def markdown(sheet: TableText) -> str:
    heads = [*sheet.corner, *(", ".join(filter(None, head)) for head in sheet.heads)]
    rows = [list(map(_markdown, heads)), ["---"] * len(sheet.corner) + ["---:"] * len(sheet.heads)]
    for stub, entries in zip(sheet.stubs, sheet.entries, strict=True):
        body = (f"**{_markdown(str(e))}**" if e.bold else _markdown(str(e)) for e in entries)
        rows.append([*map(_markdown, stub), *body])
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    below = (*sheet.legend, *(f"Note: {note}." for note in sheet.notes))
    return "\n\n".join([_markdown(sheet.caption), grid, *map(_markdown, below)]) + "\n"


def latex(sheet: TableText, label: str) -> str:
    """A float for booktabs. A wide one spans both columns, and shrinks if it still doesn't fit.

    A long one continues in further floats, since LaTeX lets rows run off the foot of the page.
    """
    width = sum(5 * letters + 8 for letters in sheet.stub_widths() + sheet.column_widths())
    environment = "table*" if width > _COLUMN_WIDTH else "table"
    may_overflow = width > _PAGE_WIDTH
    legend = "".join(f" {_sentence(line)}." for line in sheet.legend)
    caption = [
        rf"\caption{{{latex_text(sheet.caption + legend)}}}",
        rf"\label{{tab:{re.sub('[^A-Za-z0-9]+', '-', label)}}}",
    ]
    lines = [
        rf"% Needs \usepackage{{booktabs{',graphicx' if may_overflow else ''}}}",
        *(f"% Note: {' '.join(note.split())}" for note in sheet.notes),
    ]
    parts = _pages(sheet)
    for part in parts:
        lines += [
            rf"\begin{{{environment}}}[{'t' if len(parts) == 1 else 'tp'}]",
            r"\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
            *caption,
            *_tabular(part, may_overflow),
            rf"\end{{{environment}}}",
        ]
        caption = [r"\addtocounter{table}{-1}\caption[]{Continued.}"]
    return "\n".join(lines) + "\n"


def _pages(sheet: TableText, count: int = 1) -> list[TableText]:
    """The fewest parts of equal length that fit. A rule between blocks takes half a row."""
    ends = [len(sheet.stubs) * part // count for part in range(count + 1)]
    parts = [
        replace(sheet, stubs=sheet.stubs[start:end], entries=sheet.entries[start:end])
        for start, end in pairwise(ends)
    ]
    height = max(sum(1 + opens_block / 2 for opens_block, _, _ in part.lines()) for part in parts)
    if height <= _MOST_ROWS:
        return parts
    return _pages(sheet, math.ceil(count * height / _MOST_ROWS))


def _tabular(sheet: TableText, may_overflow: bool) -> list[str]:
    lines = [
        rf"\begin{{tabular}}{{{'l' * len(sheet.corner)}{'c' * len(sheet.heads)}}}",
        r"\toprule",
        *_latex_heads(sheet),
        r"\midrule",
    ]
    for opens_block, stub, entries in sheet.lines():
        lines += [r"\midrule"] * opens_block
        lines.append(" & ".join([*map(latex_text, stub), *map(latex_entry, entries)]) + r" \\")
    lines.append(r"\bottomrule")
    if not may_overflow:
        return [*lines, r"\end{tabular}"]
    shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return [shrink, *lines, r"\end{tabular}}"]


def _sentence(line: str) -> str:
    """A line of the legend, for the caption, where some marks would read as punctuation."""
    mark, meaning = line[0], line[2:]
    spelt = {"–": "A dash", "?": "A question mark"}.get(mark)
    return f"{spelt}: {meaning}" if spelt else mark + meaning[0].upper() + meaning[1:]


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    """Records that all have the same fields."""
    text = io.StringIO()
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """Escape text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value if re.fullmatch(r"-[\d.]+(e[-+]\d+)?", value) else f"'{value}"
    return value


def _markdown(text: str) -> str:
    # An underscore between letters is already plain, and option names are full of them.
    special = r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    pieces = re.split(r"(?<=-)(?=-)", re.sub(r"\s+", " ", text))  # TeX would make -- a dash.
    return "{}".join("".join(map(_latex_character, piece)) for piece in pieces)


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    form, _, _ = unicodedata.decomposition(character).partition(" ")
    if form in ("<super>", "<sub>"):
        return rf"\text{form[1:-1]}script{{{latex_text(unicodedata.normalize('NFKC', character))}}}"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek and greek[1] == "SMALL" and greek[2] != "OMICRON":
        return f"$\\{greek[2].lower().replace('lamda', 'lambda')}$"
    if greek and character in "ΓΔΘΛΞΠΣΦΨΩ":
        return f"$\\{greek[2].title().replace('Lamda', 'Lambda')}$"
    return character


def latex_entry(entry: Entry) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", latex_text(entry.text))
    if entry.bold:
        text = rf"\textbf{{{text}}}"
    if entry.spread:
        text += rf"\,{{\scriptsize$\pm$\,{entry.spread}}}"
    if entry.marks:
        text += rf"\textsuperscript{{{latex_text(unicodedata.normalize('NFKC', entry.marks))}}}"
    return text + (rf" {{\scriptsize({latex_text(entry.remark)})}}" if entry.remark else "")


def _latex_heads(sheet: TableText) -> Iterator[str]:
    for depth in range(1, len(sheet.heads[0])):
        spans, rules, column = [""] * len(sheet.corner), [], len(sheet.corner)
        for outer, members in groupby(head[:depth] for head in sheet.heads):
            count = len(list(members))
            spans.append(rf"\multicolumn{{{count}}}{{c}}{{{latex_text(outer[-1])}}}")
            if outer[-1]:
                rules.append(rf"\cmidrule(lr){{{column + 1}-{column + count}}}")
            column += count
        yield " & ".join(spans) + r" \\"
        yield "".join(rules)
    yield " & ".join(map(latex_text, [*sheet.corner, *(head[-1] for head in sheet.heads)])) + r" \\"
