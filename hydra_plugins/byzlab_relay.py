"""The launcher that a sweeper is given under byzlab. Hydra takes plug-ins from this package only.

Every Hydra app on the machine imports this file, so it imports nothing of byzlab's.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher


class Relay(Launcher):
    """Hands jobs to byzlab's sweep, which skips the stored ones and launches the rest."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self._sweep = task_function

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        returns: Sequence[JobReturn] = self._sweep.launch(job_overrides)
        return returns
