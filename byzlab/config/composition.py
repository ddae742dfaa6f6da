"""From Hydra overrides to plain dictionaries: one for a run, or one for each cell of a sweep."""

import json
import logging
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError

from byzlab.config.aliases import current_name
from byzlab.config.departures import as_published, departures, has_published_numbers
from byzlab.config.files import EXPERIMENT_KEYS, careful_reading, point_out_namesakes
from byzlab.config.grid import Choice, Grid, expand, is_under, parse, read_grid
from byzlab.config.hydra_errors import explain, how_to_quote, plain_errors
from byzlab.config.limits import check_cells
from byzlab.config.migration import respelt
from byzlab.config.options import packaged_configs, with_whole_base
from byzlab.errors import InputError, unknown

Config = dict[str, Any]

logger = logging.getLogger(__name__)

_NOTICEABLE_CELLS = 50
_MOST_RECALLED = 64
_HONOURED = (
    *("hydra/launcher", "hydra.launcher", "hydra.sweeper", "hydra.mode", "hydra.searchpath"),
    *("hydra.job.env_set", "hydra.job.env_copy", "hydra.job.name"),
)
# Runs have their own folders and logs, so these keep their values whatever a user gives.
_PINNED: dict[str, Any] = {
    "hydra.job.chdir": None,
    "hydra.run.dir": ".",
    "hydra.sweep.dir": ".",
    "hydra.sweep.subdir": ".",
    "hydra.output_subdir": None,
    "hydra.verbose": False,
    "hydra.callbacks": {},
}


@dataclass(frozen=True)
class Cell:
    overrides: Sequence[str]
    config: Config


@dataclass(frozen=True)
class _Composed:
    whole: DictConfig
    task: DictConfig  # without the `hydra` node, and so quick to copy


_recalled: dict[Hashable, _Composed] = {}


def compose_config(overrides: Sequence[str], config_dir: str | Path | None = None) -> Config:
    """The config that the command line would give for these overrides."""
    if isinstance(overrides, str):
        raise InputError(f"overrides must be a list of strings, such as {overrides.split()}")
    with plain_errors():
        composer = Composer(overrides, config_dir)
        if any(override.is_hydra_override() for override in composer.typed):
            composer.hydra_settings()  # which warns of those that have no effect
        return composer.single()


class Composer:
    """Composes one command's configs. Hydra is slow, so each set of options is composed once."""

    def __init__(
        self, overrides: Sequence[str], config_dir: str | Path | None, name: str = "config"
    ) -> None:
        version.setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(f"file://{packaged_configs()}")
        self._origin: Config = {}
        self._folder = folder = own_folder(config_dir)
        if folder is not None:
            admit_modules(folder)
            point_out_namesakes(folder)
            self._origin["config_dir"] = str(folder)
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
        self.typed = [parse(line) for line in overrides]
        # Only the packaged files are watched for edits, and Hydra's own settings can add others.
        is_packaged = config_dir is None and not any(o.is_hydra_override() for o in self.typed)
        self._files = _packaged_stamp() if is_packaged else None
        with careful_reading(folder):
            self._loader, self._name = ConfigLoaderImpl(search_path), name
        self._grid_of = cache(lambda lines: self._grid(tuple(map(parse, lines))))
        self._compose = cache(self._compose_afresh)
        self._is_group = cache(self._loader.repository.group_exists)
        self._resolver_cache: dict[str, Any] = {}  # so that ${now:...} is the same in every cell

    def hydra_settings(self) -> DictConfig:
        """The `hydra` node, in a config that it can interpolate from."""
        for override in self.typed:
            if override.is_hydra_override() and override.is_sweep_override():
                raise InputError(f"{override.input_line}: a sweep has one launcher and one grid")
        shaping = expand(filter(_shapes_sweep, self.typed), self._loader)[0]
        whole = deepcopy(self._frame(shaping).whole)
        ignored = [o.key_or_group for o in self.typed if o.is_hydra_override()]
        for key, value in _PINNED.items():
            given = OmegaConf.select(whole, key, throw_on_resolution_failure=False)
            if given not in (value, False, ".hydra"):  # The last is Hydra's own default.
                ignored.append(key)
            OmegaConf.update(whole, key, value, merge=False)
        for key in dict.fromkeys(key for key in ignored if not key.startswith(_HONOURED)):
            logger.warning("%s has no effect on byzlab's runs: results go to results_dir", key)
        return whole.hydra

    def options(self, group: str) -> list[str]:
        """The user's own included."""
        return self._loader.get_group_options(group)

    def single(self) -> Config:
        for override in self.typed:
            if override.is_sweep_override():
                raise InputError(
                    f"{override.input_line} gives several values: add -m to sweep them, "
                    "or use [a,b] for a list; "
                    + how_to_quote(*str(override.input_line).split("=", 1))
                )
        typed = tuple(self.typed)
        (cell,) = self._distinct([self._grid(typed).single_cell(typed)])
        return cell.config

    def sweep(self) -> list[Cell]:
        choices: dict[Hashable, Choice] = {}
        for typed in expand(self.typed, self._loader):
            for choice in self._grid_of(_lines(filter(_shapes_sweep, typed))).cells(typed):
                choices[_lines(choice)] = choice
                check_cells(len(choices))
        if len(choices) > _NOTICEABLE_CELLS:
            logger.info("composing %d configs", len(choices))
        return self._distinct(list(choices.values()))

    def _distinct(self, choices: list[Choice]) -> list[Cell]:
        """A parameter goes to the cells that have it. One that no cell has is an error."""
        cells: dict[str, Cell] = {}
        used: set[str] = set()
        lacking: dict[str, InputError] = {}
        for choice in choices:
            config, errors = self._configure(choice)
            applied = [override for override in choice if override.key_or_group not in errors]
            if has_published_numbers(config["experiment"]):
                config["experiment"]["departures"] = self._departures(tuple(applied), config)
            cell = Cell(_lines(applied), config)
            cells.setdefault(json.dumps(config, default=str), cell)
            used.update(override.key_or_group for override in applied)
            lacking = errors | lacking
        typed_keys = {override.key_or_group for override in self.typed}
        for key, error in lacking.items():
            if key in used:
                logger.info("%s is set only where the chosen option has it", key)
            elif key in typed_keys or not is_under(key, self.typed):
                raise error  # An experiment's own parameter may go with the option it was for.
        return list(cells.values())

    def _departures(self, choice: Choice, config: Config) -> list[str]:
        named = tuple(o for o in choice if o.key_or_group in ("experiment", "hydra.searchpath"))
        reference = (*named, *as_published(choice, self._grid_of(_lines(named)).cells(())))
        return departures(config, self._configure(reference)[0])

    def _configure(self, choice: Choice) -> tuple[Config, dict[str, InputError]]:
        """The resolved config, and an error for each key that it doesn't have."""
        composed = self._recall(_lines(o for o in choice if not self._is_plain_value(o)))
        config, errors = deepcopy(composed.task), {}
        for override in filter(self._is_plain_value, choice):
            try:
                OmegaConf.update(config, override.key_or_group, override.value())
            except ConfigAttributeError as error:
                errors[override.key_or_group] = explain(error)
        with open_dict(config):
            for key in {"cases", "baselines"} & set(config.experiment):
                del config.experiment[key]  # They describe the sweep, not this run.
        OmegaConf.set_cache(config, self._resolver_cache or OmegaConf.get_cache(config))
        with _as_current(composed.whole):
            plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        self._resolver_cache = OmegaConf.get_cache(config)
        named = _named(respelt(plain, current_name), composed.whole.hydra.runtime.choices)
        return named | self._origin, errors

    def _grid(self, typed: Choice) -> Grid:
        if self._name == "config" and not any(map(_shapes_sweep, typed)):
            return Grid()
        unresolved: Any = OmegaConf.to_container(self._frame(typed).whole)
        params = unresolved["hydra"]["sweeper"].get("params") or {}
        return read_grid(params, unresolved["experiment"], self._loader)

    def _frame(self, typed: Choice) -> _Composed:
        """The config with only the overrides that say what to sweep, and how."""
        return self._compose(_lines(filter(_shapes_sweep, typed)))

    def _recall(self, lines: tuple[str, ...]) -> _Composed:
        """A composition that an earlier run in this process made from the same files."""
        if self._files is None:
            return self._compose(lines)
        key = self._files, self._name, lines
        _recalled[key] = _recalled.pop(key) if key in _recalled else self._compose(lines)
        if len(_recalled) > _MOST_RECALLED:
            del _recalled[next(iter(_recalled))]
        return _recalled[key]

    def _compose_afresh(self, lines: tuple[str, ...]) -> _Composed:
        for override in map(parse, lines):
            group = override.key_or_group
            is_named = override.is_delete() or isinstance(override.value(), str | list | dict)
            if not is_named and self._is_group(group):
                raise unknown(group, str(override.value()), self._loader.get_group_options(group))
        with careful_reading(self._folder):
            whole = self._loader.load_configuration(self._name, list(lines), RunMode.RUN)
        unresolved: Any = OmegaConf.to_container(whole)
        _check_experiment(unresolved)
        for group, node in unresolved.items():
            if not isinstance(node, dict) and self._is_group(group):
                raise InputError(
                    f"`{group}: {node}` chooses nothing: in a file, list "
                    f"`- override /{group}: {node or 'OPTION'}` under `defaults`"
                )
        task = OmegaConf.create({key: unresolved[key] for key in unresolved if key != "hydra"})
        OmegaConf.set_struct(task, True)
        return _Composed(whole, task)

    def _is_plain_value(self, override: Override) -> bool:
        """Whether it just changes a value, which needs no new composition."""
        return (
            override.type is OverrideType.CHANGE
            and override.package is None
            and not override.is_hydra_override()
            and (isinstance(override.value(), dict) or not self._is_group(override.key_or_group))
        )


def admit_modules(folder: Path) -> None:
    # Last on the path, so that a user's own select.py or copy.py can't displace a library's.
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def own_folder(config_dir: str | Path | None) -> Path | None:
    folder = None if config_dir is None else Path(config_dir).expanduser().resolve()
    if folder is not None and not folder.is_dir():
        raise InputError(f"the config folder {folder} does not exist")
    return folder


def _check_experiment(config: Config) -> None:
    """The node may hold a user's own notes, but no setting that was meant to take effect."""
    if not isinstance(experiment := config.get("experiment", {}), dict):
        raise InputError(f"`experiment` must hold cases, baselines or a report, not {experiment!r}")
    for key in set(map(str, experiment)) - EXPERIMENT_KEYS:
        if key in config:
            raise InputError(f"experiment.{key} would have no effect: {key} belongs at the top")
        if get_close_matches(key.lower(), EXPERIMENT_KEYS, cutoff=0.8):
            raise unknown(
                "setting", f"experiment.{key}", (f"experiment.{k}" for k in EXPERIMENT_KEYS)
            )


def _packaged_stamp() -> Hashable:
    """It changes with any packaged file, and with the working folder, which Hydra records."""
    files = sorted(packaged_configs().rglob("*.yaml"))
    return Path.cwd(), hash(tuple((path, path.read_bytes()) for path in files))


def _shapes_sweep(override: Override) -> bool:
    return override.is_hydra_override() or override.key_or_group.split(".")[0] == "experiment"


def _lines(overrides: Iterable[Override]) -> tuple[str, ...]:
    return tuple(str(override.input_line) for override in overrides)


def _named(config: Config, choices: Mapping[str, Any]) -> Config:
    """Write each chosen option's name into its node."""
    config["pre"]["name"] = "+".join(config["pre"]) or "none"
    for group, option in choices.items():
        node: Any = config
        for key in group.rpartition("@")[2].replace("/", ".").split("."):
            node = node.get(key) if isinstance(node, dict) else None
        if isinstance(node, dict) and isinstance(option, str) and group != "pre":
            node["name"] = option
    if isinstance(config.get("aggregator"), dict):
        config["aggregator"] = with_whole_base(config["aggregator"])
    return config


@contextmanager
def _as_current(composed: DictConfig) -> Iterator[None]:
    """Let ${hydra:...} resolve, and leave a calling Hydra app's own config as it was."""
    current: Any = HydraConfig.instance()
    callers, current.cfg = current.cfg, composed
    try:
        yield
    finally:
        current.cfg = callers
