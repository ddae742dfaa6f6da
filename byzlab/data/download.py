"""Finding a dataset's files, and fetching them once."""

import os
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from byzlab.errors import InputError


def resolve_data_dir(configured: str | None) -> Path:
    """`data_dir` if it is set, else `$BYZLAB_DATA`, else the user's cache."""
    if chosen := configured or os.environ.get("BYZLAB_DATA"):
        return Path(chosen).expanduser()
    return user_cache_path("byzlab")


def find(path: str, data_dir: Path) -> Path:
    """A user's file or folder. A relative path is tried here, and then under `data_dir`."""
    given = Path(path).expanduser()
    places = dict.fromkeys([given, data_dir / given])
    for place in places:
        if place.exists():
            return place
    raise InputError(f"there is no data at {' or '.join(str(p.absolute()) for p in places)}")


def download(url: str, destination: Path, is_sound: Callable[[Path], bool], needed: str) -> None:
    """Fetch `url`. The file appears whole and sound, or not at all.

    On any failure, the error says to put what is `needed` in the destination's folder.
    """
    import pooch

    def failed(why: str) -> InputError:
        advice = f"put {needed} in {destination.parent}, or set data_dir"
        return InputError(f"cannot download {url} ({why}): {advice}")

    unchecked = destination.with_name(f".unchecked-{destination.name}")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        # The jobs of a parallel sweep all arrive here at once.
        with FileLock(destination.parent / ".download.lock"), _Bar(destination.name) as bar:
            if destination.exists():
                return
            try:
                pooch.HTTPDownloader(progressbar=bar, timeout=30)(url, str(unchecked), None)
                if not is_sound(unchecked):
                    raise failed("what arrived is not the published file")
                unchecked.replace(destination)
            finally:
                unchecked.unlink(missing_ok=True)
    except OSError as error:
        raise failed(type(error).__name__) from error


class _Bar:
    """A rich progress bar behind the interface that pooch drives."""

    def __init__(self, name: str) -> None:
        columns = TextColumn(name, markup=False), BarColumn(), DownloadColumn()
        self._progress = Progress(*columns, console=Console(stderr=True))
        self._task = self._progress.add_task(name, total=None)
        self.total = 0

    def update(self, received: int) -> None:
        self._progress.start()
        self._progress.update(self._task, advance=received, total=self.total or None)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def __enter__(self) -> "_Bar":
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()
