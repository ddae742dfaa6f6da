"""A one-line description of each option, read from its YAML file and its code."""

import re
import sys
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from byzlab.config.components import build, resolve
from byzlab.config.files import is_replaced, read_yaml
from byzlab.config.options import packaged_configs
from byzlab.errors import unknown

_NAME = r"(?:El )?[A-ZÀ-Þ][\w'-]+"
_CITATION = re.compile(
    rf"(?P<authors>{_NAME}(?: et al\.|(?:, {_NAME})* and {_NAME}|(?=, [\"\d])))"
    r'[, ]+(?:"[^"]+",? |\()?'
    r"(?P<venue>arXiv:[\d.]+\d(?:, \d{4})?|[A-Za-z&, -]{0,70}?(?:19|20)\d\d)"
)
_LABELLED = re.compile(r"(Needs|Cost|Verdict): (.+)")


class Option(NamedTuple):
    name: str
    purpose: str
    source: str
    conditions: str  # or an experiment's cost and verdict


def option_files(own_folder: Path | None = None) -> dict[str, dict[str, Path]]:
    """Each option's file, by group and name, including the user's options."""
    packaged = packaged_configs()
    groups: dict[str, dict[str, Path]] = {}
    for path in sorted(packaged.rglob("*.yaml")):
        if (group := path.parent.relative_to(packaged).as_posix()) != "." and "hydra" not in group:
            groups.setdefault(group, {})[path.stem] = path
    for group, files in groups.items():
        own = (own_folder / group).glob("*.yaml") if own_folder else ()
        files |= {p.stem: p for p in own if is_replaced(f"{group}/{p.name}", own_folder)}
    return {group: dict(sorted(files.items())) for group, files in sorted(groups.items())}


def options_of(group: str, own_folder: Path | None = None) -> list[Option]:
    if group not in (groups := option_files(own_folder)):
        raise unknown("group", group, groups)
    return list(map(_describe, groups[group].values()))


def _describe(path: Path) -> Option:
    text, config = read_yaml(path)
    node: Any = OmegaConf.to_container(config)
    if "@package _global_" in text:
        node = node.get(path.parent.name, {})
    heading = takewhile(lambda line: line.startswith("#"), text.splitlines())
    lines = [line.lstrip("# ") for line in heading if "@package" not in line]
    comment = " ".join(line for line in lines if not _LABELLED.match(line))
    stated = {found[1]: found[2] for line in lines if (found := _LABELLED.match(line))}
    standing = "; ".join(stated[label] for label in ("Cost", "Verdict") if label in stated)
    if node.get("_target_", "???") == "???":
        return Option(path.stem, _purpose(comment), _source(comment), standing)
    try:
        target = resolve(node["_target_"])
        sees = _sees([target, *map(resolve, _parts(node, path.parent))])
    except (Exception, SystemExit) as error:  # One broken option shouldn't hide the rest.
        return Option(path.stem, f"Cannot be imported: {error}", "", "")
    own, module = target.__doc__ or "", sys.modules[target.__module__].__doc__ or ""
    # A citation in a module's docstring applies to its classes only if it opens a paragraph.
    cited = (part for part in module.split("\n\n") if _CITATION.match(" ".join(part.split())))
    source = _source(comment) or _source(own) or _source(next(cited, ""))
    purpose = _purpose(comment) or _purpose(own) or _purpose(module)
    return Option(path.stem, purpose, source, sees or _needs(target, node, stated.get("Needs")))


def _purpose(text: str) -> str:
    paragraph = " ".join(text.strip().partition("\n\n")[0].split())
    return re.split(r"(?<!\bal)(?<!\be\.g)[.] (?=[A-Z`])", paragraph)[0].removesuffix(".")


def _source(text: str) -> str:
    found = _CITATION.search(" ".join(text.split()))
    return "" if found is None else f"{found['authors']}, {found['venue'].strip()}"


def _parts(node: dict[str, Any], folder: Path) -> list[str]:
    """The targets of the options that this one is composed of."""
    chosen = (entry for entry in node.get("defaults", ()) if isinstance(entry, dict))
    files = (folder / group / f"{name}.yaml" for entry in chosen for group, name in entry.items())
    return [read_yaml(file)[1]["_target_"] for file in files if file.is_file()]


def _sees(classes: list[Any]) -> str:
    """The most that an attack or any of its parts must see."""
    levels = [each.sees for each in classes if _is_a(each, "byzlab.attacks.Attack")]
    return f"sees {max(levels).name.lower().replace('_', ' ')}" if levels else ""


def _needs(target: Any, node: dict[str, Any], stated: str | None) -> str:
    """What a rule asks of n and f at its default parameters, and of the server."""
    needs: list[str] = []
    if _is_a(target, "byzlab.aggregators.base.Stage"):
        with suppress(Exception):  # It may have a parameter with no default.
            stage = build(node, "")
            stage.require = lambda _, inequality, n, f: needs.append(inequality)
            stage.check(20, 1)
            needs = (
                [stated] if stated else [n.partition(" = ")[0] for n in needs if "None" not in n]
            )
            needs += [f"{stage.needs.root_size} root samples"] * bool(stage.needs.root_size)
    return f"needs {', '.join(dict.fromkeys(needs))}" if needs else ""


def _is_a(target: Any, base: str) -> bool:
    return isinstance(target, type) and issubclass(target, resolve(base))
