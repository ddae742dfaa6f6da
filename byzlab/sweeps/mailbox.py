"""A folder through which a sweep and its jobs talk, whether on one machine or on many."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from byzlab.config.composition import SweepCell
from byzlab.core.files import replacing
from byzlab.sweeps.cell_results import CellResult


@dataclass(frozen=True)
class Mailbox:
    path: Path

    def post_cell(self, job: int, number: int, cell: SweepCell) -> None:
        text = yaml.safe_dump([number, list(cell.overrides), cell.config], sort_keys=False)
        (self.path / f"{job}.yaml").write_text(text, encoding="utf-8")

    def cell(self, job: int) -> tuple[int, SweepCell]:
        number, *fields = yaml.safe_load((self.path / f"{job}.yaml").read_bytes())
        return number, SweepCell(*fields)

    def post_folder(self, job: int, folder: Path) -> None:
        with replacing(self.path / f"{job}.running") as file:
            file.write(bytes(folder))

    def post_ending(self, job: int, ending: CellResult) -> None:
        with replacing(self.path / f"{job}.ended") as file:
            file.write(json.dumps(asdict(ending)).encode())

    def endings(self, known: Collection[int]) -> dict[int, CellResult]:
        paths = (path for path in self.path.glob("*.ended") if int(path.stem) not in known)
        return {int(path.stem): CellResult(**json.loads(path.read_bytes())) for path in paths}

    @contextmanager
    def running(self, job: int) -> Iterator[None]:
        """A job that is killed leaves its marker behind, and the system frees its lock."""
        marker = self.path / f"{job}.running"
        with FileLock(marker.with_suffix(".lock")):
            marker.touch()
            try:
                yield
            finally:
                marker.unlink(missing_ok=True)

    def any_running(self) -> bool:
        return any(map(_is_alive, self.path.glob("*.running")))

    def abandoned(self) -> dict[int, Path | None]:
        """The jobs that were killed, each with its run's folder if it had come that far."""
        dead = [marker for marker in self.path.glob("*.running") if not _is_alive(marker)]
        markers = [m for m in dead if m.exists() and not m.with_suffix(".ended").exists()]
        folders = {int(marker.stem): os.fsdecode(marker.read_bytes()) for marker in markers}
        return {job: Path(name) if name else None for job, name in sorted(folders.items())}

    def ask_to_stop(self) -> None:
        (self.path / "stop").touch()

    def should_stop(self) -> bool:
        # Without a mailbox the sweep is over, and this job was requeued after it had ended.
        return (self.path / "stop").exists() or not self.path.exists()


def _is_alive(marker: Path) -> bool:
    try:
        with FileLock(marker.with_suffix(".lock"), blocking=False):
            return False
    except Timeout:
        return True
