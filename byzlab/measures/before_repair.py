"""The scores that a repaired model had before its repair."""

from byzlab.core.layout import ModelState
from byzlab.evaluation.model import evaluate
from byzlab.measures.attack_success import AttackSuccess
from byzlab.measures.base import Fields, Measure, Rows


class BeforeRepair(Measure):
    def __init__(self, success: AttackSuccess | None) -> None:
        self._success = success

    def evaluate(self) -> Fields | None:
        if (model := self.run.server.plan.repair.unrepaired) is None:
            return {}
        if (fields := self._scores(model)) is None:
            return None
        return _renamed(fields | (self._success.before_repair(model) if self._success else {}))

    def summarise(self, rows: Rows) -> Fields:
        model = self.run.server.plan.repair.unrepaired
        if not self.run.has_diverged or model is None or (fields := self._scores(model)) is None:
            return {}
        return _renamed(fields) | {"repair_diverged": True}

    def _scores(self, model: ModelState) -> Fields | None:
        workload = self.run.workload
        scores = evaluate(workload.function(), model, workload.data.dataset.test)
        return scores and {name: scores[name] for name in (workload.objective.headline, "loss")}


def _renamed(fields: Fields) -> Fields:
    return {f"unrepaired_{name}": value for name, value in fields.items()}
