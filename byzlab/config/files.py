"""Reading YAML files for Hydra, so that none is misread or passed over in silence."""

import io
import logging
import re
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from byzlab.config.documents import MOST_BYTES, check_yaml, reason_of
from byzlab.config.options import packaged_configs
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

EXPERIMENT_KEYS = frozenset({"cases", "baselines", "report", "name", "departures"})
REPLACEMENTS = "replacements"  # the provider of a user's files that come before byzlab's

_PREAMBLE = re.compile(r"(?:[ \t]*(?:#.*|---[ \t]*(?:#.*)?|%.*)?\n)*")
_PACKAGE = re.compile(r"(?m)^[- \t]*#+[ \t]*@package[ \t:]+([^\s#]+)")

Names = list[str]


@dataclass(frozen=True)
class Document:
    """One file. Its values are shared between readers, who must not change them."""

    config: DictConfig
    settings: dict[str, Any]  # unresolved, and without `defaults`
    defaults: Any
    package: str | None


class Folder(ConfigSource):
    """What Hydra reads `byzlab://FOLDER` with."""

    @staticmethod
    def scheme() -> str:
        return "byzlab"

    def document(self, config_path: str) -> Document:
        path = Path(self.path, _file_name(config_path))
        try:
            return _parsed(_read_text(path), config_path.startswith("experiment/"))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
            raise InputError(f"cannot read {path}: {reason_of(error)}") from error

    def load_config(self, config_path: str) -> ConfigResult:
        document = self.document(config_path)
        header = {"package": document.package}
        return ConfigResult(self.provider, self.full_path(), deepcopy(document.config), header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        file = _file_name(config_path)
        if self.provider == REPLACEMENTS:
            return is_replaced(file, Path(self.path))
        return Path(self.path, file).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> Names:
        names = set()
        for path in Path(self.path, config_path).iterdir():
            if path.is_dir():
                if results_filter is not ObjectType.CONFIG and path.name != "__pycache__":
                    names.add(path.name)
            elif path.suffix == ".yaml" and results_filter is not ObjectType.GROUP:
                names.add(path.stem)
        return sorted(names)


def point_out_namesakes(own_folder: Path) -> None:
    packaged = packaged_configs().resolve()
    for path in sorted(packaged.rglob("*.yaml")) if own_folder != packaged else ():
        file = path.relative_to(packaged).as_posix()
        if is_replaced(file, own_folder):
            logger.warning("%s is used in place of byzlab's file of that name", own_folder / file)
        elif (own := own_folder / file).exists():
            logger.warning("%s is ignored, since byzlab ships a file of that name: rename it", own)


def is_replaced(file: str, own_folder: Path | None) -> bool:
    """Whether the user's file replaces ours. The main config and Hydra's settings never are."""
    is_option = "/" in file and not file.startswith("hydra/")
    return is_option and own_folder is not None and (own_folder / file).is_file()


def read_yaml(path: Path) -> tuple[str, DictConfig]:
    try:
        text = _read_text(path)
        return text, _loaded(text, path.parent.name == "experiment")
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"cannot read {path}: {reason_of(error)}") from error


def _file_name(config_path: str) -> str:
    return config_path.removesuffix(".yaml") + ".yaml"


def _read_text(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as file:
        return file.read(MOST_BYTES + 1)


def _loaded(text: str, is_experiment: bool) -> DictConfig:
    check_yaml(text)
    config = OmegaConf.load(io.StringIO(text))
    if not isinstance(config, DictConfig):
        raise ValueError("it must be a mapping of keys to values, not a list")
    if not config and is_experiment:
        raise ValueError("it is empty")
    return config


@lru_cache(maxsize=512)
def _parsed(text: str, is_experiment: bool) -> Document:
    config = _loaded(text, is_experiment)
    settings: Any = OmegaConf.to_container(config)
    package = _package(text, is_experiment and not set(settings) <= EXPERIMENT_KEYS)
    return Document(config, settings, settings.pop("defaults", None), package)


def _package(text: str, is_global_by_default: bool) -> str | None:
    """Hydra reads `# @package` only in a file's first line, and takes no notice of it elsewhere."""
    if directive := _PACKAGE.search(text):
        preamble = _PREAMBLE.match(text + "\n")
        if preamble is None or directive.start() >= preamble.end():
            raise InputError("`# @package` must stand above the first setting")
        return directive[1]
    return "_global_" if is_global_by_default else None
