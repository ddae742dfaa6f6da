"""A run's numbers as TensorBoard scalars."""

from byzlab.measures.trackers.base import Scalars, Tracker


class TensorBoard(Tracker):
    name = "tensorboard"

    def open(self) -> int:
        """Its files are written afresh, so that a resumed run has each round once."""
        from torch.utils.tensorboard import SummaryWriter

        for events in self.folder.tensorboard.glob("events.*"):
            events.unlink()
        self._writer = SummaryWriter(str(self.folder.tensorboard), flush_secs=10)
        return 0

    def write(self, round_number: int, scalars: Scalars) -> None:
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, round_number)

    def close(self, status: str, scalars: Scalars) -> None:
        self._writer.close()
