"""The user's side of an artifact: modules, configs and settings files, and the data's hashes."""

import re
import shutil
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from byzlab.artifacts.anonymiser import Anonymiser
from byzlab.artifacts.inputs import hashed, visible_files
from byzlab.artifacts.manifest import METHODS, PROJECT, RESULTS, Input
from byzlab.artifacts.origins import Origin
from byzlab.artifacts.tracing import Trace
from byzlab.config.aliases import ROOT
from byzlab.config.options import packaged_configs
from byzlab.errors import InputError

_SETTINGS_FILES = ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".txt"
_MOST_SETTINGS_BYTES = 16 << 10
_METHOD_GROUPS = "aggregator", "pre", "attack"


class Project:
    """It is filled one origin at a time. `write` comes last, when every path has its name."""

    def __init__(self, anonymiser: Anonymiser, include: Sequence[Path]) -> None:
        self._anonymiser = anonymiser
        self._include = {file: path for path in include for file in _files_of(path)}
        self._sources: dict[str, Path] = {}  # by the name in the artifact
        self._verbatim: dict[str, Path] = {}
        self._named: dict[str, Path] = {}  # by the name under `PROJECT`
        self._roots: list[Path] = []  # that modules are imported from
        self._code_folders = 0
        self.inputs: dict[str, Input] = {}

    def add_code(self, origin: Origin, commands: str) -> str | None:
        """The folder that stands for the config folder, and for all others that held modules."""
        modules = {n: Path(f) for trace in origin.runs.values() for n, f in trace.modules.items()}
        chosen = {*re.findall(r"[\w-]+", commands)}
        chosen |= {name for run in origin.runs for name in _option_names(run.config)}
        self._add_methods(origin, chosen)
        if origin.config_dir is None and not modules:
            return None
        self._code_folders += 1
        code = f"code-{self._code_folders}".removesuffix("-1")
        files = {_module_path(name, file): file for name, file in modules.items()}
        roots = [file.parents[name.count("/")] for name, file in files.items()]
        if origin.config_dir is not None:
            groups = {key for run in origin.runs for key in run.config}
            files |= _option_files(origin.config_dir, groups, chosen)
            roots += [
                origin.config_dir,
                *filter(None, (r.config.get("config_dir") for r in origin.runs)),
            ]
        for root in roots:
            self._anonymiser.assign(str(root), code)
            self._roots.append(Path(root))
        for name, file in files.items():
            self._sources[f"{PROJECT}/{code}/{self._anonymiser.plain(name)}"] = file
        return code

    def add_files(
        self, trace: Trace, models: Mapping[Path, str]
    ) -> tuple[dict[str, str], list[str]]:
        """The new name of each path that a run knows, and the inputs that it can't do without.

        `models` are the artifact's own runs by their model's file, which another may start from.
        """
        renamed, needed = {}, []
        known = {**trace.read, **trace.data}
        data = set(trace.data.values())
        folders = {f for f in known.values() if f.is_dir() and not self._holds_code(f)}
        for spelt, file in known.items():
            if run := models.get(file.resolve()):
                self._verbatim[f"{RESULTS}/{run}/{file.name}"] = file
                renamed[spelt] = f"../{RESULTS}/{run}" + f"/{file.name}" * spelt.endswith(".npz")
            elif not (self._holds_code(file) or folders.intersection(file.parents)):
                is_data = file in data
                if not is_data and not file.exists():  # The code only tried to open it.
                    continue
                renamed[spelt] = name = self._name(spelt, file)
                if Path(spelt).name != file.name and file.name == "model.npz":  # a run's folder
                    name += f"/{file.name}"
                if self._place(name, file, may_be_settings=not is_data):
                    needed.append(name)
        return renamed, sorted(set(needed))

    def write(self, folder: Path) -> tuple[list[str], list[str]]:
        """The names of the user's files, and of those among them that had to be rewritten."""
        held = {*self._sources.values(), *self._verbatim.values()}
        for file, given in self._include.items():
            if file not in held:
                name = self._anonymiser.plain(file.relative_to(given.parent).as_posix())
                self._sources.setdefault(f"{PROJECT}/{name}", file)
        rewritten = [n for n, file in self._sources.items() if self._copy(file, folder / n, True)]
        for name, file in self._verbatim.items():
            self._copy(file, folder / name, False)
        own = sorted(name for name in (*self._sources, *self._verbatim) if name.startswith(PROJECT))
        return own, rewritten

    def _add_methods(self, origin: Origin, chosen: set[str]) -> None:
        """byzlab can't tell its own from those that a user has added to a checkout."""
        methods = {n: Path(f) for trace in origin.runs.values() for n, f in trace.methods.items()}
        files = {*methods.values()}
        files |= {*_option_files(packaged_configs(), {*_METHOD_GROUPS}, chosen).values()}
        for file in (file for file in files if file.is_relative_to(ROOT)):
            name = self._anonymiser.plain(file.relative_to(ROOT).as_posix())
            self._sources[f"{METHODS}/{name}"] = file

    def _holds_code(self, path: Path) -> bool:
        return any(root.is_relative_to(path) for root in self._roots)

    def _name(self, spelt: str, file: Path) -> str:
        anonymiser = self._anonymiser
        if not Path(spelt).expanduser().is_absolute():
            name = anonymiser.keep(spelt)
            if name is not None and self._named.setdefault(name, file) == file:
                return name
            spelt = str(file if Path(spelt).name == file.name else file.parent)
        # The code may find a file by its own place, so one that lies with it stays with it.
        name = anonymiser.name_of(spelt)
        anonymiser.assign(spelt, name)
        return name

    def _place(self, name: str, file: Path, may_be_settings: bool) -> bool:
        """Put a file into the artifact or take its hash, and say whether it is an input."""
        if name in self.inputs:
            return True
        if file in self._sources.values():  # A module that reads itself, or a file that is placed.
            self._sources.setdefault(f"{PROJECT}/{name}", file)
        elif (files := list(_files_of(file))) and all(each in self._include for each in files):
            for each in files:
                inner = "" if each == file else f"/{each.relative_to(file).as_posix()}"
                self._verbatim[f"{PROJECT}/{name}{inner}"] = each
        elif may_be_settings and self._is_settings(file):
            self._sources[f"{PROJECT}/{name}"] = file
        else:
            self.inputs[name] = hashed(file)
        return name in self.inputs

    def _is_settings(self, file: Path) -> bool:
        """A small text file among the modules is part of the method. Any other may be data."""
        inside = [file.relative_to(root) for root in self._roots if file.is_relative_to(root)]
        is_visible = any(not any(part.startswith(".") for part in at.parts) for at in inside)
        is_text = file.is_file() and file.suffix in _SETTINGS_FILES
        return is_visible and is_text and file.stat().st_size <= _MOST_SETTINGS_BYTES

    def _copy(self, file: Path, copy: Path, may_rewrite: bool) -> bool:
        copy.parent.mkdir(parents=True, exist_ok=True)
        if may_rewrite and (read := _text_of(file)):
            text, encoding = read
            is_source = file.suffix in (".py", ".yaml", ".yml")
            clean = self._anonymiser.source(text) if is_source else self._anonymiser.text(text)
            copy.write_bytes(clean.encode(encoding))
            return clean != text
        if self._anonymiser.betrays(file.read_bytes()):
            raise InputError(f"{file} holds a path of this machine, and can't be rewritten")
        shutil.copyfile(file, copy)
        return False


def _files_of(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from (path / name for name in visible_files(path))
    elif path.is_file():
        yield path


def _text_of(file: Path) -> tuple[str, str] | None:
    """With its encoding; None if it is no text."""
    content, encoding = file.read_bytes(), "utf-8"
    if file.suffix == ".py":
        encoding = tokenize.detect_encoding(iter(content.splitlines(True)).__next__)[0]
    try:
        return None if b"\0" in content else (content.decode(encoding), encoding)
    except UnicodeError:
        return None


def _module_path(name: str, file: Path) -> str:
    return name.replace(".", "/") + ("/__init__.py" if file.stem == "__init__" else ".py")


def _option_names(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        yield from (name.rpartition("/")[2] for name in str(node.get("name")).split("+"))
        for child in node.values():
            yield from _option_names(child)


def _option_files(folder: Path, groups: set[str], chosen: set[str]) -> dict[str, Path]:
    """The options that were chosen and those that they build on, but none of the user's drafts."""
    files = [file for group in sorted(groups) for file in (folder / group).rglob("*.yaml")]
    waiting = [file for file in files if file.stem in chosen]
    waiting += (file for file in folder.glob("*.yaml") if "config" in _defaults(file))
    found: dict[str, Path] = {}
    for file in waiting:
        if found.setdefault(file.relative_to(folder).as_posix(), file) is file:
            words = _defaults(file)
            own = (f for word in words for f in (folder / word).glob("*.yaml"))
            nearby = {*files, *own, *folder.glob("*.yaml")} - {*waiting}
            waiting += sorted(other for other in nearby if other.stem in words)
    return found


def _defaults(file: Path) -> set[str]:
    """The words in its defaults list."""
    try:
        return set(re.findall(r"[\w-]+", str(yaml.safe_load(file.read_bytes())["defaults"])))
    except (yaml.YAMLError, KeyError, TypeError):
        return set()
