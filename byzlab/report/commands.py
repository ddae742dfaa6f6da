"""The command that repeats a stored run, worked out from its config."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from byzlab.config.composition import compose_config
from byzlab.config.options import CHAINED_GROUPS, option_names, option_node, packaged_configs
from byzlab.config.settings import decisive
from byzlab.errors import InputError
from byzlab.report.reading import Run

_UNKNOWN = object()
_BOOKKEEPING = ("format_version", "resources.sha256")


def command_of(config: Mapping[str, Any], overrides: list[str] | None = None) -> str:
    own = ["--config-dir", config["config_dir"]] if config.get("config_dir") else []
    return shlex.join(["byzlab", *own, *(overrides or overrides_of(config))])


def from_anywhere(command: str, run: Run) -> str:
    """A command that gave this run, made to work in any folder.

    If it reads a file or a module of the folder where it was typed, it goes there first, since
    another spelling of a path would be another run.
    """
    words = shlex.split(command)
    if "--config-dir" in words and (folder := run.config.get("config_dir")):
        words[words.index("--config-dir") + 1] = folder
    home = next((place for place in _working_folders(run) if _reads_from(place, run)), None)
    return ("" if home is None else f"cd {shlex.quote(str(home))} && ") + shlex.join(words)


def _working_folders(run: Run) -> Iterator[Path]:
    """Where the run may have been started: above its relative `results_dir`, or else here."""
    steps = Path(str(run.config.get("results_dir", ""))).parts
    results = run.path.absolute().parent
    if results.parts[len(results.parts) - len(steps) :] == steps != results.parts:
        yield Path(*results.parts[: len(results.parts) - len(steps)])
    yield Path.cwd()


def _reads_from(folder: Path, run: Run) -> bool:
    names = [run.config.get("data_dir")]
    for key, value in run.settings.items():
        if not key.endswith("._target_"):
            names += [] if key.endswith(".name") else [value]
        elif (module := str(value).partition(".")[0]) != "byzlab":
            names += [module, f"{module}.py"] * (str(folder) != run.config.get("config_dir"))
    paths = (Path(name) for name in names if isinstance(name, str) and name)
    # Unlike Path.exists, this accepts text that can't be a file's name.
    return any(not path.is_absolute() and os.path.lexists(folder / path) for path in paths)


def overrides_of(config: Mapping[str, Any]) -> list[str]:
    """Overrides for the non-default options, then for each setting that differs from theirs."""
    settings, choices = decisive(config), []
    defaults, expected = _base()[0], dict(_base()[1])
    for group, default in defaults.items():
        name = str((settings.get(group) or {}).get("name", default))
        options = name.split("+") if group in CHAINED_GROUPS else [name]
        if name != default:
            choices.append(
                f"{group}={name if len(options) == 1 else '[' + ','.join(options) + ']'}"
            )
        for option in options:
            expected = _merged(expected, _set_by(group, option))
        expected[group] = {**expected.get(group, {}), "name": name}
    expected["f"] = settings.get("num_byzantine")
    if any(isinstance(node, dict) for node in (settings.get("scenario") or {}).values()):
        expected["num_byzantine"] = settings.get("num_byzantine")  # Its groups decide that.
    return [*choices, *_changes(settings, expected, "")]


@cache
def _base() -> tuple[dict[str, str], dict[str, Any]]:
    """Each group's default option, and the settings outside the groups."""
    config: Any = OmegaConf.to_container(OmegaConf.load(packaged_configs() / "config.yaml"))
    chosen = {
        k: v
        for entry in config.pop("defaults")
        if isinstance(entry, dict)
        for k, v in entry.items()
    }
    return {group: name for group, name in chosen.items() if name and "hydra" not in group}, config


@cache
def _set_by(group: str, option: str) -> dict[str, Any]:
    """The settings that an option gives. Empty for a user's option, so all are spelt out."""
    if option not in option_names(group) or not (node := dict(option_node(group, option))):
        return {}
    is_global = "@package _global_" in (packaged_configs() / group / f"{option}.yaml").read_text(
        "utf-8"
    )
    if "defaults" not in node:
        return node if is_global else {group: {option: node} if group in CHAINED_GROUPS else node}
    try:  # It is made of other files, which only Hydra can put together.
        composed = compose_config([f"{group}={option}"])
    except InputError:
        return {}
    return {key: composed[key] for key in {group, *(node if is_global else ())} if key in composed}


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _changes(node: Mapping[Any, Any], expected: Mapping[Any, Any], prefix: str) -> Iterator[str]:
    for name, value in node.items():
        key, usual = f"{prefix}{name}", expected.get(name, _UNKNOWN)
        if value == usual or key in _BOOKKEEPING:
            continue
        if not isinstance(value, dict):
            yield f"{'++' * (usual is _UNKNOWN)}{key}={_typed(value)}"
            continue
        known, option = usual if isinstance(usual, dict) else {}, value.get("name")
        if prefix and option not in (None, known.get("name")):  # a group within a group
            if prefix == "scenario.":
                yield f"{'+' * (usual is _UNKNOWN)}attack@{key}={option}"
                known = {"name": option}
            elif option in option_names(group := key.replace(".", "/")):
                yield f"{group}={option}"
                known = {**option_node(group, option), "name": option}
        if value and usual is not None and all(str(inner).isidentifier() for inner in value):
            yield from _changes(value, known, f"{key}.")
        else:
            yield f"++{key}={_typed(value)}"


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_typed, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else repr(value).lower()
    is_word = value.isascii() and value.replace(".", "_").replace("/", "_").isidentifier()
    if is_word and value.lower() not in ("null", "true", "false", "inf", "nan") and value[0] != ".":
        return value
    value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)  # or it would be an interpolation
    return QuotedString(value, Quote.double).with_quotes()
