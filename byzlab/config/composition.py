"""From Hydra overrides to plain dictionaries: one for a run, or one for each cell of a sweep."""

import json
import logging
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy, deepcopy
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, OverrideType
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from byzlab.config.aliases import current_name, with_targets
from byzlab.config.case_names import Claim, agreed_names, with_names
from byzlab.config.departures import as_published, departures, has_published_numbers
from byzlab.config.files import EXPERIMENT_KEYS, Folder, point_out_namesakes
from byzlab.config.grid import Choice, Grid, Point, expand, is_under, parse, read_grid
from byzlab.config.hydra_errors import MISSING_KEY, explain, how_to_quote, plain_errors
from byzlab.config.layers import Layers, NotPlain, with_value
from byzlab.config.limits import check_cells
from byzlab.config.loader import config_loader
from byzlab.config.options import CHAINED_GROUPS, INNER_OPTIONS, with_whole_inner
from byzlab.config.own_code import admit_modules, own_folder
from byzlab.errors import InputError, unknown

Config = dict[str, Any]

logger = logging.getLogger(__name__)

_NOTICEABLE_CELLS = 5000
_HONOURED = (
    *("hydra/launcher", "hydra.launcher", "hydra.sweeper", "hydra.mode", "hydra.searchpath"),
    *("hydra/sweeper", "hydra.job.env_set", "hydra.job.env_copy", "hydra.job.name"),
    *("hydra/callbacks", "hydra.callbacks"),
)
# Runs have their own folders and logs, so these keep their values whatever a user gives.
_PINNED: dict[str, Any] = {
    "hydra.job.chdir": None,
    "hydra.run.dir": ".",
    "hydra.sweep.dir": ".",
    "hydra.sweep.subdir": ".",
    "hydra.output_subdir": None,
    "hydra.verbose": False,
}


@dataclass(frozen=True)
class SweepCell:
    overrides: Sequence[str]
    config: Config


@dataclass(frozen=True)
class _Composed:
    settings: Config  # unresolved, and shared between cells
    choices: Mapping[str, Any]


def compose_config(overrides: Sequence[str], config_dir: str | Path | None = None) -> Config:
    """The config that the command line would give for these overrides."""
    if isinstance(overrides, str):
        raise InputError(f"overrides must be a list of strings, such as {overrides.split()}")
    with plain_errors():
        composer = Composer(overrides, config_dir)
        if any(override.is_hydra_override() for override in composer.typed):
            hydra = composer.hydra_settings()  # which warns of those that have no effect
            if hydra.callbacks:
                logger.warning("hydra.callbacks has no effect outside the command line")
        return composer.single()


class Composer:
    """Composes one command's configs. Each set of options is composed once."""

    def __init__(
        self, overrides: Sequence[str], config_dir: str | Path | None, name: str = "config"
    ) -> None:
        self._origin: Config = {}
        if (folder := own_folder(config_dir)) is not None:
            admit_modules(folder)
            point_out_namesakes(folder)
            self._origin["config_dir"] = str(folder)
        self.typed = [parse(line) for line in overrides]
        self.loader, self._name = config_loader(folder), name
        self._layers = Layers(self.loader, name)
        self._grid_of = cache(lambda lines: self._grid(tuple(map(parse, lines))))
        self._compose = cache(self._compose_afresh)
        self._whole = cache(self._compose_by_hydra)
        self._refusals: dict[Hashable, InputError] = {}
        sources = self.loader.get_sources()
        self._is_group = cache(lambda key: any(source.is_group(key) for source in sources))
        self._resolver_cache: dict[str, Any] = {}  # so that ${now:...} is the same in every cell

    def retyped(self, overrides: Sequence[str]) -> Self:
        """A copy that keeps the `hydra` overrides, and replaces all others with these."""
        other = copy(self)
        other.typed = [*filter(Override.is_hydra_override, self.typed), *map(parse, overrides)]
        return other

    def hydra_settings(self) -> DictConfig:
        """The `hydra` node, in a config that it can interpolate from."""
        for override in self.typed:
            if override.is_hydra_override() and override.is_sweep_override():
                raise InputError(f"{override.input_line}: a sweep has one launcher and one grid")
        shaping = expand(filter(_shapes_sweep, self.typed), self.loader)[0]
        whole = deepcopy(self._frame(shaping))
        ignored = [o.key_or_group for o in self.typed if o.is_hydra_override()]
        for key, value in _PINNED.items():
            given = OmegaConf.select(whole, key, throw_on_resolution_failure=False)
            if given not in (value, False, ".hydra"):  # The last is Hydra's own default.
                ignored.append(key)
            OmegaConf.update(whole, key, value, merge=False)
        for key in dict.fromkeys(key for key in ignored if not key.startswith(_HONOURED)):
            logger.warning("%s has no effect on byzlab's runs: results go to results_dir", key)
        return whole.hydra

    def frame(self, hydra: DictConfig) -> DictConfig:
        """What a sweeper and callbacks are shown: the `hydra` node, and the settings in common."""
        shaping = expand(filter(_shapes_sweep, self.typed), self.loader)[0]
        config = self._compose(_lines(o for o in shaping if not self._is_plain_value(o))).settings
        for override in filter(self._is_plain_value, self.typed):
            if not override.is_sweep_override() and override.key_or_group in config:
                config = _with(config, override)
        return OmegaConf.create(config | {"hydra": hydra})

    def options(self, group: str) -> list[str]:
        """The names of a group's options, including the user's."""
        return self.loader.get_group_options(group)

    def single(self) -> Config:
        for override in self.typed:
            if override.is_sweep_override():
                raise InputError(
                    f"{override.input_line} gives several values: add -m to sweep them, "
                    "or use [a,b] for a list; "
                    + how_to_quote(*str(override.input_line).split("=", 1))
                )
        typed = tuple(self.typed)
        grid = self._grid_of(_lines(filter(_shapes_sweep, typed)))
        (cell,) = self._distinct([grid.single_cell(typed)], is_whole=True)
        return cell.config

    def sweep(self, is_whole: bool = True) -> list[SweepCell]:
        """The sweep's cells. Unless `is_whole`, a parameter that no cell has is not an error."""
        points: dict[Hashable, Point] = {}
        for typed in expand(self.typed, self.loader):
            for point in self._grid_of(_lines(filter(_shapes_sweep, typed))).cells(typed):
                points[_lines(point.overrides), *point.named] = point
                check_cells(len(points))
        if len(points) > _NOTICEABLE_CELLS:
            logger.info("composing %d configs", len(points))
        return self._distinct(list(points.values()), is_whole)

    def _distinct(self, points: list[Point], is_whole: bool) -> list[SweepCell]:
        """A parameter goes to the cells that have it. One that no cell has is an error."""
        cells: dict[str, SweepCell] = {}
        claims: dict[str, list[Claim]] = {}
        used: set[str] = set()
        lacking: dict[str, InputError] = {}
        counts = {o.value() for point in points for o in point.overrides if _counts_attackers(o)}
        for point in points:
            config, errors = self._configure(point.overrides)
            is_same_run = partial(self._gives, config)
            applied = [o for o in point.overrides if o.key_or_group not in errors]
            used.update(override.key_or_group for override in applied)
            if (len(counts) > 1 or (counts and not is_whole)) and _lacks_attackers(config):
                applied = [o for o in applied if not _is_of_attack(o)] + [parse("attack=none")]
                config = self._configure(tuple(applied))[0]
            claimed = list(point.claims(tuple(applied), is_same_run))
            if has_published_numbers(config["experiment"]):
                config["experiment"]["departures"] = self._departures(tuple(applied), config)
            run = json.dumps(config, default=str)
            cells.setdefault(run, SweepCell(_lines(applied), config))
            claims.setdefault(run, []).extend(claimed)
            lacking = errors | lacking
        typed_keys = {override.key_or_group for override in self.typed}
        for key, error in lacking.items():
            if key in used or not is_whole:
                logger.info("%s is set only where the chosen option has it", key)
            elif key in typed_keys or not is_under(key, self.typed):
                raise error  # An experiment's parameter is dropped if its option was overridden.
        return [
            SweepCell(cell.overrides, with_names(cell.config, agreed_names(claims[run])))
            for run, cell in cells.items()
        ]

    def _gives(self, config: Config, choice: Choice) -> bool:
        return self._configure(choice)[0] == config

    def _departures(self, choice: Choice, config: Config) -> list[str]:
        named = tuple(o for o in choice if o.key_or_group in ("experiment", "hydra.searchpath"))
        published = (point.overrides for point in self._grid_of(_lines(named)).cells(()))
        reference = (*named, *as_published(choice, published))
        return departures(config, self._configure(reference)[0])

    def _configure(self, choice: Choice) -> tuple[Config, dict[str, InputError]]:
        """The resolved config, and an error for each key that it doesn't have."""
        for override in (o for o in choice if o.key_or_group in INNER_OPTIONS):
            if isinstance(override.value(), list):
                group, inner = override.key_or_group, INNER_OPTIONS[override.key_or_group]
                raise InputError(f"{group} takes one option: name the next in {group}.{inner}")
        last = self._applied_last(choice)
        lines = _lines(o for at, o in enumerate(choice) if at not in last)
        composed, errors = self._compose(lines), {}
        config = composed.settings
        for override in (choice[at] for at in last):
            try:
                config = _with(config, override)
            except MISSING_KEY as error:
                if (which := (lines, override.input_line)) not in self._refusals:
                    self._refusals[which] = explain(error)
                errors[override.key_or_group] = self._refusals[which]
        # These describe the sweep, not this run.
        own = {k: v for k, v in config["experiment"].items() if k not in ("cases", "baselines")}
        config = self._resolved(config | {"experiment": own}, lines)
        return _named(with_targets(config, current_name), composed.choices) | self._origin, errors

    def _applied_last(self, choice: Choice) -> list[int]:
        """Indices of plain value overrides, except those that must precede a later + or ~."""
        places: list[int] = []
        edited: list[str] = []
        for at, override in reversed(list(enumerate(choice))):
            key = f"{override.key_or_group}."
            is_overtaken = any(key.startswith(k) or k.startswith(key) for k in edited)
            if self._is_plain_value(override) and not is_overtaken:
                places.insert(0, at)
            elif is_overtaken or not self._is_group(override.key_or_group):
                edited.append(key)
        return places

    def _resolved(self, config: Config, lines: tuple[str, ...]) -> Any:
        text = repr(config)
        if "${" not in text and "???" not in text:
            return config
        root = OmegaConf.create(config, flags={"struct": True})
        OmegaConf.set_cache(root, self._resolver_cache or OmegaConf.get_cache(root))
        with _as_current(self._whole(lines)) if "hydra:" in text else nullcontext():
            plain = OmegaConf.to_container(root, resolve=True, throw_on_missing=True)
        self._resolver_cache = OmegaConf.get_cache(root)
        return plain

    def _grid(self, typed: Choice) -> Grid:
        if self._name == "config" and not any(map(_shapes_sweep, typed)):
            return Grid()
        unresolved: Any = OmegaConf.to_container(self._frame(typed))
        sweeper, experiment = unresolved["hydra"]["sweeper"], unresolved["experiment"]
        if not is_grid(sweeper):  # It chooses the values itself, and for the typed defence alone.
            return read_grid({}, {"cases": experiment.get("cases")}, self.loader)
        return read_grid(sweeper.get("params") or {}, experiment, self.loader)

    def _frame(self, typed: Choice) -> DictConfig:
        """The config with only the overrides that say what to sweep, and how."""
        return self._whole(_lines(filter(_shapes_sweep, typed)))

    def _compose_afresh(self, lines: tuple[str, ...]) -> _Composed:
        overrides = [parse(line) for line in lines]
        self._check_choices(overrides)
        try:
            if any(o.key_or_group == "hydra.searchpath" for o in overrides):
                raise NotPlain
            settings, choices = self._layers.compose(
                o for o in overrides if not o.key_or_group.startswith("hydra.")
            )
        except NotPlain:
            unresolved: Any = OmegaConf.to_container(self._whole(lines))
            settings, choices = unresolved, unresolved.pop("hydra")["runtime"]["choices"]
        self._check_settings(settings)
        return _Composed(settings, choices)

    def _compose_by_hydra(self, lines: tuple[str, ...]) -> DictConfig:
        self._check_choices(map(parse, lines))
        whole = self.loader.load_configuration(self._name, list(map(_careful, lines)), RunMode.RUN)
        self._check_settings(cast(Config, OmegaConf.to_container(whole)))
        return whole

    def _check_choices(self, overrides: Iterable[Override]) -> None:
        for override in overrides:
            group = override.key_or_group
            is_named = override.is_delete() or isinstance(override.value(), str | list | dict)
            if not is_named and self._is_group(group):
                raise unknown(group, str(override.value()), self.loader.get_group_options(group))

    def _check_settings(self, settings: Config) -> None:
        _check_experiment(settings)
        for group, node in settings.items():
            if not isinstance(node, dict) and self._is_group(group):
                raise InputError(
                    f"`{group}: {node}` chooses nothing: in a file, list "
                    f"`- override /{group}: {node or 'OPTION'}` under `defaults`"
                )

    def _is_plain_value(self, override: Override) -> bool:
        """Whether it just changes a value, which needs no new composition."""
        return (
            override.type is OverrideType.CHANGE
            and override.package is None
            and not override.is_hydra_override()
            and (isinstance(override.value(), dict) or not self._is_group(override.key_or_group))
        )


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


def _counts_attackers(override: Override) -> bool:
    is_count = override.key_or_group in ("num_byzantine", "num_fake")
    return is_count and isinstance(override.value(), int)


def _lacks_attackers(config: Config) -> bool:
    """Whether an attack has no attackers. A sweep runs such a cell with `attack=none`."""
    has_attack = "_target_" in (config.get("attack") or ())
    return has_attack and config.get("num_byzantine") == config.get("num_fake") == 0


def _is_of_attack(override: Override) -> bool:
    return override.key_or_group.replace("/", ".").partition(".")[0] == "attack"


def is_grid(sweeper: Mapping[str, Any]) -> bool:
    return str(sweeper["_target_"]).endswith(".BasicSweeper")


def _with(config: Config, override: Override) -> Config:
    key, value = override.key_or_group, override.value()
    try:
        return with_value(config, key.split("."), value)
    except NotPlain:
        # Building a config is slow, so only the part in question is, unless it refers to others.
        top = key.partition(".")[0]
        is_alone = top in config and "${" not in repr(config[top])
        part = OmegaConf.create({top: config[top]} if is_alone else config, flags={"struct": True})
        OmegaConf.update(part, key, value)
        return config | cast(Config, OmegaConf.to_container(part))


def _careful(line: str) -> str:
    """Make `Folder` read the folders that a `hydra.searchpath` override adds."""
    is_search_path = parse(line).key_or_group == "hydra.searchpath"
    return line.replace("file://", f"{Folder.scheme()}://") if is_search_path else line


def _shapes_sweep(override: Override) -> bool:
    return override.is_hydra_override() or override.key_or_group.split(".")[0] == "experiment"


def _lines(overrides: Iterable[Override]) -> tuple[str, ...]:
    return tuple(str(override.input_line) for override in overrides)


def _named(config: Config, choices: Mapping[str, Any]) -> Config:
    """Write each chosen option's name into its node."""
    for group in CHAINED_GROUPS:
        config[group]["name"] = "+".join(config[group]) or "none"
    for group, option in choices.items():
        node: Any = config
        for key in group.rpartition("@")[2].replace("/", ".").split("."):
            node = node.get(key) if isinstance(node, dict) else None
        if isinstance(node, dict) and isinstance(option, str) and group not in CHAINED_GROUPS:
            node["name"] = option
    for group in INNER_OPTIONS:
        if isinstance(config.get(group), dict):
            config[group] = with_whole_inner(group, config[group])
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
