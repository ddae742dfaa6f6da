"""Hydra's config loader, over byzlab's folder of options and the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from hydra import initialize
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.plugins.search_path_plugin import SearchPathPlugin

from byzlab.config.files import REPLACEMENTS, Folder
from byzlab.config.options import packaged_configs

_folders: ContextVar[dict[str, Path]] = ContextVar("folders")


class _Folders(SearchPathPlugin):
    """Adds byzlab's folders to the search path, without affecting other Hydra apps."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        folders, after_hydras = _folders.get({}), SearchPathQuery("hydra")
        for provider, folder in reversed(folders.items()):
            search_path.append(provider, f"{Folder.scheme()}://{folder}", after_hydras)


@contextmanager
def searching(own_folder: Path | None) -> Iterator[None]:
    """Within this context, Hydra starts with byzlab's and the user's folders on its path."""
    for plugin in (Folder, _Folders):
        Plugins.instance().register(plugin)
    folders = {REPLACEMENTS: own_folder, "main": packaged_configs(), "command-line": own_folder}
    token = _folders.set({provider: path for provider, path in folders.items() if path})
    try:
        yield
    finally:
        _folders.reset(token)


def config_loader(own_folder: Path | None) -> ConfigLoader:
    """A calling Hydra app keeps its own loader and name."""
    hydra = GlobalHydra.instance()
    callers, name = hydra.hydra, JobRuntime().get("name")
    hydra.clear()
    try:
        with searching(own_folder):
            initialize(config_path=None, job_name=name, version_base="1.3")
        return hydra.config_loader()
    finally:
        hydra.hydra = callers
