"""From Hydra overrides to a plain dictionary, and from Hydra's errors to one line."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException

from byzlab.config.options import packaged_configs
from byzlab.errors import InputError, unknown

Config = dict[str, Any]

logger = logging.getLogger(__name__)


def compose_config(overrides: Sequence[str], config_dir: str | Path | None = None) -> Config:
    """The config that the command line would give for these overrides."""
    if isinstance(overrides, str):
        raise InputError(f"overrides must be a list of strings, such as {overrides.split()}")
    overrides = list(overrides)
    if config_dir is not None:
        admit_config_dir(Path(config_dir))
        overrides.append(f"hydra.searchpath=['file://{Path(config_dir).resolve()}']")
    with plain_errors(), _own_hydra(), initialize_config_module("conf", version_base="1.3"):
        composed = compose("config", overrides, return_hydra_config=True)
        return to_plain(composed, composed.hydra.runtime.choices)


def to_plain(composed: DictConfig, choices: Mapping[str, Any]) -> Config:
    """Resolve a composed config, and write each chosen option's name into its node."""
    without_hydra = OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"])
    with plain_errors():
        plain = OmegaConf.to_container(without_hydra, resolve=True, throw_on_missing=True)
    config = cast(Config, plain)
    config["pre"]["name"] = "+".join(config["pre"]) or "none"
    for group, option in choices.items():
        node: Any = config
        for key in group.rpartition("@")[2].split("."):
            node = node.get(key) if isinstance(node, dict) else None
        if isinstance(node, dict) and isinstance(option, str) and group != "pre":
            node["name"] = option
    return config


def admit_config_dir(folder: Path) -> None:
    """Make a user's Python files importable, and warn of YAML files that Hydra will ignore."""
    if not folder.is_dir():
        raise InputError(f"the config folder {folder} does not exist")
    admit_modules(folder)
    if folder.resolve() == packaged_configs().resolve():
        return
    for path in sorted(folder.glob("*/*.yaml")):
        if (packaged_configs() / path.relative_to(folder)).exists():
            logger.warning("%s is ignored, since byzlab ships a file of that name: rename it", path)


def admit_modules(folder: Path) -> None:
    # Last on the path, so that a user's own server.py or clients.py can't displace ours.
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into an `InputError` of one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise _explain(error) from error


def _explain(error: Exception) -> InputError:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return unknown(group, option, error.options)
    if isinstance(error, MissingMandatoryValue):
        return InputError(f"{error.full_key} has no default and must be set")
    cause = error.__cause__
    if isinstance(cause, ConfigAttributeError) and cause.parent_node is not None:
        parent = str(cause.full_key).rpartition(".")[0]
        prefix = f"{parent}." if parent else ""
        siblings = [key for key in cause.parent_node if key not in ("_target_", "hydra")]
        return unknown("setting", str(cause.full_key), (prefix + key for key in siblings))
    message = re.split(r"\n\s*(?:Config search path|See https?://|full_key:)", str(error))[0]
    return InputError(" ".join(message.split()))


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Set aside a caller's Hydra, so that `byzlab.run` works inside another Hydra app."""
    singleton = GlobalHydra.instance()
    callers, singleton.hydra = singleton.hydra, None
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = callers
