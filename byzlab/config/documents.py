"""Limits on YAML and JSON, past which their parsers overflow the stack or fill memory."""

from typing import Any

import yaml

MOST_DEPTH = 32
MOST_VALUES = 200_000
MOST_BYTES = 4 << 20

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
YAML_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

_TOO_DEEP = f"it is nested more than {MOST_DEPTH} deep"


def check_yaml(text: str | bytes) -> None:
    """Raise a ValueError if the document, with its aliases written out, is past a limit."""
    if len(text) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB")
    anchored: dict[str | None, tuple[int, int]] = {}  # each node's values and height
    unclosed: list[list[Any]] = []  # anchor, values before it, deepest level within
    values = 0
    for event in yaml.parse(text, YAML_LOADER):
        size, height = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append([event.anchor, values, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, deepest = unclosed.pop()
            anchored[anchor] = values - before, deepest - len(unclosed)
            size, height = 0, deepest - len(unclosed)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, *_ in unclosed):
                raise ValueError(f"&{event.anchor} contains itself")
            size, height = anchored.get(event.anchor, (1, 0))
        values += size
        if unclosed:
            unclosed[-1][2] = max(unclosed[-1][2], len(unclosed) + height)
        if len(unclosed) + height > MOST_DEPTH:
            raise ValueError(_TOO_DEEP)
        if values > MOST_VALUES:
            raise ValueError(f"it holds more than {MOST_VALUES:,} values")


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        if not (level := [node for node in level if isinstance(node, dict | list)]):
            return
        level = [x for node in level for x in (node.values() if isinstance(node, dict) else node)]
    raise ValueError(_TOO_DEEP)


def reason_of(error: Exception) -> str:
    """Why a parser gave up, in a line."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark is not None:
        return f"line {error.problem_mark.line + 1}: {error.problem} {error.context or ''}".strip()
    return _TOO_DEEP if isinstance(error, RecursionError) else " ".join(str(error).split())[:200]
