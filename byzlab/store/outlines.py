"""What counts in a Python file: its code without docstrings or formatting, and what it imports."""

import ast
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

_METHOD = sys.version.encode() + Path(__file__).read_bytes()


class Outline(NamedTuple):
    digest: str
    imports: list[str]


def outline_of(source: bytes, path: Path, package: str) -> Outline:
    """Parsing all of byzlab takes a second, so each file's latest outline is kept on disk."""
    kept = user_cache_path("byzlab") / "outlines" / sha256(bytes(path)).hexdigest()[:24]
    key = sha256(_METHOD + package.encode() + b"\0" + source).hexdigest()
    with suppress(OSError, ValueError, TypeError, KeyError):
        return Outline(*json.loads(kept.read_bytes())[key])
    tree = ast.parse(source)
    imports = sorted(set(_imports(tree, package)))
    _drop_docstrings(tree)
    outline = Outline(sha256(ast.unparse(tree).encode()).hexdigest(), imports)
    with suppress(OSError):  # A file that is cut short is no JSON, and is written again.
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps({key: outline}), encoding="utf-8")
    return outline


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, without expressions and without what only a type checker reads."""
    if isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING":
        yield from (inner for other in node.orelse for inner in _statements(other))
        return
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, [anchor, node.module]))
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _drop_docstrings(tree: ast.AST) -> None:
    for node in _statements(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
