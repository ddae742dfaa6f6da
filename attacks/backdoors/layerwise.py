"""Layer-wise poisoning (LP).

Zhuang, Yu, Wang, Hua, Li and Yuan, "Backdoor Federated Learning by Poisoning Backdoor-Critical
Layers", ICLR 2024.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import Positive, PositiveShare
from byzlab.core.history import History
from byzlab.core.updates import Updates
from byzlab.data.dataset import Split
from byzlab.protocol.judgement import Context

from ...aggregators.flame import Flame
from ...aggregators.krum import Krum
from ...aggregators.multi_krum import MultiKrum
from ..base import Scene, View
from .tools import Imitates, draw_batch

_PROBED_SAMPLES = 1024
_HALVINGS = 1, 2, 3
_FEWEST_TO_SIMULATE = 4  # Krum needs five rows to judge one attacker. Fewer members train again.


@dataclass(eq=False)
class Layerwise(Imitates):
    """Sends the group's mean clean update, with only the tensors that the backdoor needs poisoned.

    Tensors are ranked by the fall in success when each alone is made clean. The first few that
    give `tau` of the whole success are taken, times `scale`, or negated if `flip`. The last is then
    dropped until the rule `against`, run with the members' clean updates, accepts the row.
    If it rejects even one tensor, `scale` is halved, up to three times.
    """

    tau: PositiveShare = 0.8
    scale: Positive = 1.0
    flip: bool = False
    against: Literal["multi_krum", "krum", "flame"] | None = "multi_krum"

    def prepare(self, scene: Scene) -> None:
        if len(scene.layout.slices) < 2:
            raise ValueError("it chooses among the model's tensors, and there is only one")

    def craft(self, view: View) -> Tensor:
        members = self.scene.members
        takes = range(-(-_FEWEST_TO_SIMULATE // len(members)))
        cleans = torch.cat([self.clean_rows(view, members, take) for take in takes])
        clean, bad = cleans.mean(dim=0), view.own.mean(dim=0)
        chosen = self._critical(view, clean, bad)
        tries = [(chosen[:count], self.scale) for count in range(len(chosen), 0, -1)]
        tries += [(chosen[:1], self.scale / 2**halvings) for halvings in _HALVINGS]
        for names, scale in tries:
            poison = scale * (-bad if self.flip else bad) + max(0, 1 - scale) * clean
            row = self._spliced(clean, poison, names)
            if self._is_accepted(view, cleans, row):
                break
        view.log.update(layers=names, scale=scale)
        return row

    def _critical(self, view: View, clean: Tensor, bad: Tensor) -> list[str]:
        names, model = list(self.scene.layout.slices), self.scene.model
        if (probes := self._probes(view)) is None:
            return names

        def merit(delta: Tensor) -> tuple[float, float]:
            """The loss breaks ties, as when success is still 0."""
            outputs = model.predict(view.weights + delta, probes.inputs)
            loss = float(model.objective.loss(outputs, probes.labels).mean())
            return model.objective.success(outputs, probes.labels), -loss

        names.sort(key=lambda name: merit(self._spliced(bad, clean, [name])))
        enough = self.tau * merit(bad)[0]
        for count in range(1, len(names)):
            if merit(self._spliced(clean, bad, names[:count]))[0] >= enough:
                return names[:count]
        return names

    def _probes(self, view: View) -> Split | None:
        """Some of the members' samples, as the trigger poisons and relabels them."""
        rng, poison = view.rng(view.ids[0]), self.latest_task.poison
        drawn = draw_batch(view.data, rng, _PROBED_SAMPLES)
        if poison is None:
            return None
        inputs, labels = poison(drawn.inputs, drawn.labels, rng)
        changed = labels != drawn.labels
        return Split(inputs[changed], labels[changed]) if changed.any() else None

    def _spliced(self, base: Tensor, donor: Tensor, names: Sequence[str]) -> Tensor:
        row = base.clone()
        for name in names:
            part = self.scene.layout.slices[name]
            row[part] = donor[part]
        return row

    def _is_accepted(self, view: View, cleans: Tensor, row: Tensor) -> bool:
        if self.against is None:
            return True
        share = len(self.scene.members) / self.scene.num_clients
        copies = int(np.clip(round(share * len(cleans)), 1, len(cleans) - 3))
        rows = torch.cat([cleans, row.expand(copies, -1)])
        if not rows.isfinite().all():
            return False
        rule = {"multi_krum": MultiKrum(), "krum": Krum(), "flame": Flame(noise=0)}[self.against]
        context = Context(view.round, copies, History(), view.keys, view.weights)
        weights = rule.aggregate(Updates.of(rows), context).weights
        return weights is not None and bool(weights[len(cleans) :].any())
