"""Replacing the author's paths by relative ones, and private names by a neutral word.

A path gets the same replacement in configs, code and logs, so that the runs can still be repeated.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from byzlab.artifacts.manifest import is_inside

_NEUTRAL = "anonymous"
_USUAL_TOPS = {"home", "Users", "Volumes", "scratch", "gpfs", "lustre", "nfs", "cluster", "content"}
_SAME_EVERYWHERE = "/dev/", "/proc/", "/sys/", "/bin/", "/usr/bin/"
_STEP = r"""[^\s/\\'"`<>|,;:()\[\]{}]+"""
# Not the rest of a word, of a URL or of another path, unless that ends in an escaped line break.
_START = r"(?:(?<![\w.~/})\]*-])|(?<=\\[nt])|(?<=file://))"
# `ann_rule` and `MyAnnRule` hold the word, and `planner` doesn't.
_WORD_START = r"(?:(?<![^\W_])|(?<=\\[nt])|(?<=[a-z])(?=[A-Z]))"
_WORD_END = r"(?:(?![^\W_])|(?<=[a-z])(?=[A-Z]))"
_ELSEWHERE = rf"~\w*/{_STEP}|[A-Z]:(?:[/\\]+{_STEP}){{2,}}"


class Anonymiser:
    def __init__(self, places: Iterable[str], names: Collection[str]) -> None:
        """`places` are the author's folders, of which not even the last part may show."""
        self._places = {str(Path.home()), *map(_absolute, places)} - {"/"}
        self._hidden = {str(up) for at in self._places for up in (Path(at), *Path(at).parents)}
        self._assigned: dict[str, str] = {}  # a path, with all that lies under it
        self._stand_ins: dict[str, str] = {}  # for the folders of other paths
        self._reserved: set[str] = set()
        self._patterns: dict[bool, re.Pattern[str]] = {}
        either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        self._names = re.compile(f"{_WORD_START}(?i:{either}){_WORD_END}")

    @property
    def folders(self) -> list[str]:
        return sorted(self._stand_ins.values())

    def assign(self, path: str, name: str) -> None:
        self._assigned.setdefault(_absolute(path), name)
        self._patterns.clear()

    def keep(self, relative: str) -> str | None:
        """A relative path's name in the artifact, if it can stay where it is."""
        if not is_inside(name := self.words(os.path.normpath(relative))) or name.startswith("~"):
            return None
        self._reserved.add(name.partition("/")[0])
        return name

    def name_of(self, path: str) -> str:
        whole = PurePosixPath(_absolute(path))
        for above in (whole, *whole.parents):
            if name := self._assigned.get(str(above)):
                return self.plain(str(name / whole.relative_to(above)))
        if str(whole) in self._hidden or str(whole) in self._stand_ins:
            return self._stand_in(str(whole))
        return f"{self._stand_in(str(whole.parent))}/{self.plain(whole.name)}"

    def plain(self, name: str) -> str:
        """A relative path, without private names and without what some systems forbid."""
        return re.sub(r"[:\\\x00-\x1f]", "_", self.words(name))

    def words(self, text: str) -> str:
        return self._names.sub(lambda m: _NEUTRAL.title() if m[0][0].isupper() else _NEUTRAL, text)

    def text(self, text: str) -> str:
        return self._replaced(text, is_prose=True)

    def source(self, text: str) -> str:
        """Python or YAML, where `/attack/trigger` and `folder + "/a/b"` are no absolute paths."""
        lines = (line.partition("#") for line in text.splitlines(keepends=True))
        return "".join(self._replaced(code, False) + at + self.text(on) for code, at, on in lines)

    def value(self, node: Any) -> Any:
        """A config or a log's row. A setting that is one path may hold spaces."""

        def replaced(text: str) -> str:
            is_path = re.fullmatch(r"(~\w*/|/|[A-Z]:\\)[^:=\n]*\w[^:=\n]*", text)
            is_one = is_path and " /" not in text and not text.startswith(_SAME_EVERYWHERE)
            return self.name_of(text) if is_one else self.text(text)

        return with_texts(node, replaced)

    def betrays(self, content: bytes) -> bool:
        """Whether a file that can't be rewritten holds one of the author's folders."""
        return any(os.fsencode(place + "/") in content for place in self._telling_places())

    def _stand_in(self, folder: str) -> str:
        if folder not in self._stand_ins:
            names = (f"data-{number}".removesuffix("-1") for number in count(1))
            taken = {*self._reserved, *self._stand_ins.values()}
            self._stand_ins[folder] = next(name for name in names if name not in taken)
        return self._stand_ins[folder]

    def _telling_places(self) -> list[str]:
        """Those like `/data` are also the middle of many a harmless path."""
        known = {*self._places, *self._assigned}
        return [place for place in known if place.count("/") > 1 or place == str(Path.home())]

    def _replaced(self, text: str, is_prose: bool) -> str:
        def replacement(found: re.Match[str]) -> str:
            is_appended = re.search(r"""\+\s*\w?['"]$""", text[: found.start()][-8:])
            if found[0].startswith(_SAME_EVERYWHERE) or (is_appended and not found["known"]):
                return found[0]
            path = found[0].rstrip(".")  # which ends a sentence
            return self.name_of(path) + found[0][len(path) :]

        if is_prose not in self._patterns:
            self._patterns[is_prose] = self._pattern(is_prose)
        return self.words(self._patterns[is_prose].sub(replacement, text))

    def _pattern(self, is_prose: bool) -> re.Pattern[str]:
        places = sorted(self._telling_places(), key=len, reverse=True)
        known = "|".join(_START * (p.count("/") < 2) + re.escape(p) for p in places) or "(?!)"
        tops = {*_USUAL_TOPS, *(top.name for top in Path("/").iterdir())}
        tops |= {place.split("/")[1] for place in places if place.startswith("/")}
        top = _STEP if is_prose else "|".join(map(re.escape, sorted(tops)))
        other = rf"{_START}(?:/(?:{top})/{_STEP}|{_ELSEWHERE})"
        return re.compile(rf"(?:(?P<known>{known})(?![\w-]|\.\w)|{other})(?:/{_STEP})*")


def with_texts(node: Any, change: Callable[[str], str]) -> Any:
    if isinstance(node, dict):
        return {with_texts(key, change): with_texts(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [with_texts(item, change) for item in node]
    return change(node) if isinstance(node, str) else node


def texts_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from texts_in(child)
    elif isinstance(node, str):
        yield node


def _absolute(path: str) -> str:
    """Links stay as they are, since a text names them as they were typed."""
    if re.match(r"[A-Z]:[/\\]", path):
        return "/" + re.sub(r"\\+", "/", path[0] + path[2:])
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
