"""Reading a list of edges, as NetworkX, NumPy, pandas, Gephi or a spreadsheet saves it."""

import csv
import re
from json import detect_encoding
from pathlib import Path
from typing import Any

import networkx as nx

from byzlab.data.files import format_of, unpacked
from byzlab.errors import InputError
from byzlab.topology.mixing import check_edges

Line = tuple[str, list[str]]  # where it stands, and its fields

_READERS = {".graphml": "graphml", ".gml": "gml", ".gexf": "gexf", ".adjlist": "adjlist"}
_READERS |= {".net": "pajek"}
_ENDS = ("source", "target"), ("from", "to"), ("src", "dst")
_COMMENT = re.compile(r"(^|\s)(#|%|//).*")
_ATTRIBUTES = re.compile(r"""["']?\{.*\}["']?""")  # as in `0 1 {'weight': 0.5}`
_WEIGHT = re.compile(r"""['"]weight['"]+\s*:\s*(?:np\.\w+\()?([^,})]+)""")


def edge_list(path: str | None = None, edges: list[list[Any]] | None = None) -> nx.Graph:
    """Two nodes on each line, and optionally the edge's weight."""
    if (path is None) == (edges is None):
        raise ValueError("set topology.path or topology.edges, and not both")
    if path is not None:
        return _graph(_columns(_lines(Path(path).expanduser())))
    return _graph([(f"topology.edges: {edge}", list(map(str, edge))) for edge in edges or ()])


def _lines(path: Path) -> list[Line]:
    if reader := _READERS.get(format_of(path)):
        raise InputError(
            f"{path} is no edge list: set topology=networkx topology.generator=read_{reader}"
        )
    content = unpacked(path).read()
    try:
        text = content.decode(detect_encoding(content))
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    if text.startswith("%%MatrixMarket") or "\0" in text or text.lstrip()[:1] in ("<", "{"):
        raise InputError(f"{path} is no edge list, which has two nodes on each line of text")
    text = re.sub(r"(?<=[\])])\s*,\s*(?=[\[(])", "\n", text)  # a list of pairs, as Python prints it
    numbered = enumerate(text.splitlines(), 1)
    split = ((f"{path}, line {number}", _fields(line)) for number, line in numbered)
    if not (lines := [(where, fields) for where, fields in split if any(fields)]):
        raise InputError(f"{path} has no edges")
    check_edges(len(lines) / 2)  # Each may be listed in both directions.
    rows = [fields for _, fields in lines]
    if len(rows) > 2 and [*map(list, zip(*rows, strict=False))] == rows:
        raise InputError(f"{path} is an adjacency matrix: list its edges, one on each line")
    return lines


def _fields(line: str) -> list[str]:
    line = _COMMENT.sub("", line).strip(" ")
    if re.fullmatch(r"sep=.", line):  # Excel's hint
        return []
    weight = _WEIGHT.findall(line)
    line = _ATTRIBUTES.sub("", line).strip(" []()")
    delimiter = next((mark for mark in ";\t," if mark in line.rstrip(";\t,")), " ")
    cells = [
        cell.strip().strip("'")
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if cell not in ("--", "->")
    ]
    while cells and not cells[-1].strip(";,"):
        cells.pop()
    return [cell.rstrip(";,") for cell in cells] + weight


def _columns(lines: list[Line]) -> list[Line]:
    """Without any header, and then only the columns that it names as ends and weight."""
    (_, first), body = lines[0], lines[1:]
    names, has_index = [name.lower() for name in first], first[0] in ("", "Unnamed: 0")
    named = next((ends for ends in _ENDS if set(ends) <= set(names)), None)
    # As an edge, two names that occur nowhere else would be cut off from the other nodes.
    others = {cell for _, fields in body for cell in fields[:2]}
    is_header = all(_number(cell) is None and cell not in others for cell in first[:2])
    if not (named or has_index or (is_header and body)):
        return lines
    kept = [names.index(end) for end in named] if named else [has_index, has_index + 1]
    if "weight" in names:
        kept.append(names.index("weight"))
    elif not named:
        kept += range(kept[-1] + 1, len(names))
    return [(where, [fields[at] for at in kept if at < len(fields)]) for where, fields in body]


def _graph(lines: list[Line]) -> nx.Graph:
    graph = nx.Graph()
    for where, fields in lines:
        if len(fields) not in (2, 3) or not all(fields):
            raise InputError(
                f"{where}: an edge is two nodes and perhaps a weight, not {fields[:5]}"
            )
        one, other = map(_node, fields[:2])
        data = {"weight": _number(fields[2].replace(",", "."))} if fields[2:] else {}
        if None in data.values():
            raise InputError(f"{where}: the weight {fields[2]!r} is not a number")
        if graph.has_edge(one, other) and graph.edges[one, other] != data:
            raise InputError(f"{where}: {one} and {other} are joined already, with another weight")
        graph.add_edge(one, other, **data)
    return graph


def _node(name: str) -> int | str:
    """7, 07 and 7.0e+00 are one node."""
    if name.isdecimal():
        return int(name)
    number = _number(name)
    return int(number) if number is not None and number.is_integer() else name


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
