"""The rounds in which an attack is on."""

from dataclasses import dataclass

from byzlab.config.ranges import PositiveCount


@dataclass(frozen=True)
class Timing:
    start: PositiveCount = 1
    stop: PositiveCount | None = None  # the last round
    on_rounds: PositiveCount | None = None
    off_rounds: PositiveCount | None = None

    def __post_init__(self) -> None:
        if self.stop is not None and self.stop < self.start:
            raise ValueError(f"stop = {self.stop} comes before start = {self.start}")
        if (self.on_rounds is None) != (self.off_rounds is None):
            raise ValueError("on_rounds and off_rounds must be set together")

    def covers(self, round_number: int) -> bool:
        if round_number < self.start or (self.stop is not None and round_number > self.stop):
            return False
        if self.on_rounds is None or self.off_rounds is None:
            return True
        return (round_number - self.start) % (self.on_rounds + self.off_rounds) < self.on_rounds
