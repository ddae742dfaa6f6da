"""A folder through which a sweep and its jobs talk, whether on one machine or on many."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml

from byzlab.config.composition import Config
from byzlab.core.files import replacing
from byzlab.sweeps.cells import Ending


@dataclass(frozen=True)
class Mailbox:
    path: Path

    def post_config(self, job: int, config: Config) -> None:
        text = yaml.safe_dump(config, sort_keys=False)
        (self.path / f"{job}.yaml").write_text(text, encoding="utf-8")

    def config(self, job: int) -> Config:
        config: Config = yaml.safe_load((self.path / f"{job}.yaml").read_bytes())
        return config

    def post_ending(self, job: int, ending: Ending) -> None:
        with replacing(self.path / f"{job}.ended") as file:
            file.write(json.dumps(asdict(ending)).encode())

    def endings(self, known: Collection[int]) -> dict[int, Ending]:
        paths = (path for path in self.path.glob("*.ended") if int(path.stem) not in known)
        return {int(path.stem): Ending(**json.loads(path.read_bytes())) for path in paths}

    @contextmanager
    def running(self, job: int) -> Iterator[None]:
        (marker := self.path / f"{job}.running").touch()
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)

    def any_running(self) -> bool:
        return any(self.path.glob("*.running"))

    def ask_to_stop(self) -> None:
        (self.path / "stop").touch()

    def should_stop(self) -> bool:
        # Without a mailbox the sweep is over, and this job was requeued after it had ended.
        return (self.path / "stop").exists() or not self.path.exists()
