"""Reading YAML files for Hydra, so that none is misread or passed over in silence."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from byzlab.config.documents import MOST_BYTES, check_yaml, reason_of
from byzlab.config.migration import was_shipped
from byzlab.config.options import packaged_configs
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

EXPERIMENT_KEYS = frozenset({"cases", "baselines", "report", "name", "departures"})

_PREAMBLE = re.compile(r"(?:[ \t]*(?:#.*|---[ \t]*(?:#.*)?|%.*)?\n)*")
_PACKAGE = re.compile(r"(?m)^[- \t]*#+[ \t]*@package[ \t:]+([^\s#]+)")


@contextmanager
def careful_reading(own_folder: Path | None) -> Iterator[None]:
    """Meanwhile, the config sources that Hydra makes for folders are these."""

    class Source(_CarefulSource):
        def is_config(self, config_path: str) -> bool:
            file = self._normalize_file_name(config_path)
            gives_way = self.provider == "main" and is_replaced(file, own_folder)
            return not gives_way and super().is_config(config_path)

    Plugins.instance()  # Its first call registers Hydra's own.
    types = SourcesRegistry.instance().types
    types["file"] = Source
    try:
        yield
    finally:
        types["file"] = FileConfigSource


def point_out_namesakes(own_folder: Path) -> None:
    packaged = packaged_configs().resolve()
    for path in sorted(packaged.rglob("*.yaml")) if own_folder != packaged else ():
        file = path.relative_to(packaged).as_posix()
        if is_replaced(file, own_folder):
            logger.info("%s is used in place of byzlab's file of that name", own_folder / file)
        elif (own := own_folder / file).exists():
            logger.warning("%s is ignored, since byzlab ships a file of that name: rename it", own)


def is_replaced(file: str, own_folder: Path | None) -> bool:
    """A user's option may be older than byzlab's of the same name, and must stay what runs."""
    return own_folder is not None and not was_shipped(file) and (own_folder / file).is_file()


def read_yaml(path: Path) -> tuple[str, DictConfig]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
        check_yaml(text)
        config = OmegaConf.load(io.StringIO(text))
        if not isinstance(config, DictConfig):
            raise ValueError("it must be a mapping of keys to values, not a list")
        if not config and path.parent.name == "experiment":
            raise ValueError("it is empty")
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"cannot read {path}: {reason_of(error)}") from error
    return text, config


class _CarefulSource(FileConfigSource):
    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        text, config = read_yaml(path)
        header = {"package": _package(path, config_path, text, config)}
        return ConfigResult(self.provider, f"file://{self.path}", config, header)


def _package(path: Path, config_path: str, text: str, config: Any) -> str | None:
    """Hydra reads `# @package` only in a file's first line, and takes no notice of it elsewhere."""
    if directive := _PACKAGE.search(text):
        preamble = _PREAMBLE.match(text + "\n")
        if preamble is None or directive.start() >= preamble.end():
            raise InputError(f"{path}: `# @package` must stand above the first setting")
        return directive[1]
    is_experiment = config_path.startswith("experiment/")
    return "_global_" if is_experiment and not set(config) <= EXPERIMENT_KEYS else None
