"""A run's numbers in Weights & Biases."""

import os

from byzlab.measures.trackers.base import PROJECT, Scalars, Tracker


class WeightsAndBiases(Tracker):
    name = "wandb"

    def open(self) -> int:
        import wandb

        self._run = wandb.init(
            project=wandb.setup().settings.project or PROJECT,
            id=self.sent.id,
            name=self.folder.path.name,
            group=os.environ.get("WANDB_RUN_GROUP", self.experiment),
            config=self.settings,
            resume="allow",
            reinit="create_new",  # A calling script's own run goes on.
            settings=wandb.Settings(console="off", quiet=True),
        )
        # Offline, no server can say how far the run got.
        return self.sent.rounds if self._run.offline else max(0, self._run.step - 1)

    def write(self, round_number: int, scalars: Scalars) -> None:
        self._run.log(scalars, step=round_number, commit=True)

    def close(self, status: str, scalars: Scalars) -> None:
        self._run.summary.update({**scalars, "status": status})
        self._run.finish(exit_code=int(status in ("failed", "interrupted")))
