"""The scores that a repaired model had before its repair."""

from byzlab.evaluation.model import evaluate
from byzlab.measures.attack_success import AttackSuccess
from byzlab.measures.base import Fields, Measure


class BeforeRepair(Measure):
    def __init__(self, success: AttackSuccess | None) -> None:
        self._success = success

    def evaluate(self) -> Fields | None:
        workload, model = self.run.workload, self.run.server.plan.repair.unrepaired
        if model is None:
            return {}
        if (scores := evaluate(workload.function(), model, workload.data.dataset.test)) is None:
            return None
        fields = {name: scores[name] for name in (workload.objective.headline, "loss")}
        fields |= self._success.before_repair(model) if self._success else {}
        return {f"unrepaired_{name}": value for name, value in fields.items()}
