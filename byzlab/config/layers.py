"""Composing in a hundredth of Hydra's time, by merging plain dictionaries.

Hydra still says which files count, and in what order. Whatever is more than a plain merge is left
to it altogether.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Override, OverrideType
from hydra.errors import HydraException
from hydra.types import RunMode

from byzlab.config.files import Document, Folder
from byzlab.errors import InputError

Tree = dict[str, Any]

_MOST_RECALLED = 256


class NotPlain(Exception):
    """Only Hydra can compose this."""


@dataclass(frozen=True)
class _Layer:
    config_path: str
    package: str
    outline: tuple[Any, str | None]  # the file's own `defaults` and package, as Hydra read them


@dataclass(frozen=True)
class _Stack:
    layers: list[_Layer]
    choices: dict[str, Any]


_recalled: dict[tuple[str, ...], _Stack] = {}


class Layers:
    """Composes the configs of one command, reading each file only once."""

    def __init__(self, loader: ConfigLoader, name: str) -> None:
        self._loader, self._name = loader, name
        self._sources = loader.get_sources()
        self._documents: dict[str, Document | None] = {}

    def compose(self, options: Iterable[Override]) -> tuple[Tree, dict[str, Any]]:
        """The unresolved settings, which share parts with others, and each group's choice."""
        options = list(options)
        if len({option.key_or_group for option in options}) < len(options):
            raise NotPlain
        # An option's file can simply replace the default's if neither has a `defaults` list.
        swaps = {o.key_or_group: str(o.value()) for o in options if self._is_alone(o)}
        while True:
            stack = self._stack([o for o in options if o.key_or_group not in swaps])
            places = {group: self._place(stack, group) for group in swaps}
            if None not in places.values():
                break
            swaps = {group: swaps[group] for group in swaps if places[group] is not None}
        paths = {places[group]: f"{group}/{option}" for group, option in swaps.items()}
        tree: Tree = {}
        for place, layer in enumerate(stack.layers):
            settings = self._read(paths.get(place, layer.config_path)).settings
            for key in reversed(layer.package.split(".")) if layer.package else ():
                settings = {key: settings}
            tree = _merged(tree, settings)
        tree.pop("hydra", None)
        return tree, stack.choices | swaps

    def _is_alone(self, option: Override) -> bool:
        is_choice = option.type is OverrideType.CHANGE and option.package is None
        if not (is_choice and isinstance(option.value(), str)) or "/" in option.key_or_group:
            return False
        document = self._find(f"{option.key_or_group}/{option.value()}")
        return document is not None and _outline(document) == (None, None)

    def _place(self, stack: _Stack, group: str) -> int | None:
        default = _Layer(f"{group}/{stack.choices.get(group)}", group, (None, None))
        return stack.layers.index(default) if stack.layers.count(default) == 1 else None

    def _stack(self, options: list[Override]) -> _Stack:
        lines = [str(option.input_line) for option in options]
        key = (*(source.full_path() for source in self._sources), self._name, *lines)
        known = _recalled.get(key)
        if known is None or any(
            _outline(self._read(layer.config_path)) != layer.outline for layer in known.layers
        ):
            known = _recalled[key] = self._ask_hydra(lines)
            if len(_recalled) > _MOST_RECALLED:
                del _recalled[next(iter(_recalled))]
        return known

    def _ask_hydra(self, lines: list[str]) -> _Stack:
        try:
            found = self._loader.compute_defaults_list(self._name, lines, RunMode.RUN)
        except (HydraException, InputError) as error:  # It may concern a replaced default.
            raise NotPlain from error
        layers = []
        for entry in found.defaults:
            if entry.package.partition(".")[0] != "hydra":
                document = self._read(entry.config_path)
                if any(mark in str(document.defaults) for mark in ("${", "optional ")):
                    raise NotPlain
                if "searchpath" in str(document.settings.get("hydra")):
                    raise NotPlain
                layers.append(_Layer(entry.config_path, entry.package, _outline(document)))
        if found.config_overrides:
            raise NotPlain
        return _Stack(layers, dict(found.overrides.known_choices))

    def _read(self, config_path: str) -> Document:
        if (document := self._find(config_path)) is None:
            raise NotPlain
        return document

    def _find(self, config_path: str) -> Document | None:
        if config_path not in self._documents:
            source = next((s for s in self._sources if s.is_config(config_path)), None)
            is_ours = isinstance(source, Folder)
            self._documents[config_path] = source.document(config_path) if is_ours else None  # type: ignore[union-attr]
        return self._documents[config_path]


def _outline(document: Document) -> tuple[Any, str | None]:
    return document.defaults, document.package


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Tree:
    merged = dict(below)
    for key, value in above.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merged(old, value)
        elif key in merged and not _is_simply_replaced(old, value):
            raise NotPlain
        merged[key] = value
    return merged


def _is_simply_replaced(old: Any, new: Any) -> bool:
    """OmegaConf has rules of its own for missing values, and where two kinds of value meet."""
    if new == "???" or isinstance(old, dict):
        return False
    return not isinstance(new, dict | list) or old is None or type(old) is type(new)


def with_value(tree: Mapping[str, Any], path: list[str], value: Any) -> Tree:
    """A copy with one existing value replaced. Unchanged branches are shared."""
    key, *rest = path
    if key not in tree:
        raise NotPlain
    if rest and isinstance(tree[key], dict):
        return {**tree, key: with_value(tree[key], rest, value)}
    if rest or isinstance(value, dict) or not _is_simply_replaced(tree[key], value):
        raise NotPlain
    return {**tree, key: value}
