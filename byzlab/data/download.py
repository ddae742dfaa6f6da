"""Fetching a dataset's files once."""

import os
from pathlib import Path
from types import TracebackType

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn


def resolve_data_dir(configured: str | None) -> Path:
    """`data_dir` if it is set, else `$BYZLAB_DATA`, else the user's cache."""
    if chosen := configured or os.environ.get("BYZLAB_DATA"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("byzlab"))


def download(url: str, destination: Path, known_hash: str | None = None) -> None:
    """Fetch `url`. The file appears whole or not at all; any failure is an `OSError`."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    destination.parent.mkdir(parents=True, exist_ok=True)
    # The jobs of a parallel sweep all arrive here at once.
    with FileLock(destination.parent / ".download.lock"), _Bar(destination.name) as bar:
        downloader = pooch.HTTPDownloader(progressbar=bar, timeout=30)
        try:
            pooch.retrieve(url, known_hash, destination.name, destination.parent, None, downloader)
        except ValueError as wrong_hash:
            raise OSError(f"{url} has the wrong checksum") from wrong_hash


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
