"""What every run records: the model's scores on the test set, and what its rounds cost."""

from byzlab.evaluation.clients import history_norms
from byzlab.evaluation.model import evaluate
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.protocol.costs import COST_NAMES, total_costs
from byzlab.protocol.plan import RoundReport


class TestScores(Measure):
    def prepare(self) -> None:
        self._function = self.run.workload.function()

    def evaluate(self) -> Fields | None:
        if not self.run.has_global_model:
            return {}
        return evaluate(self._function, self.run.server.model, self.run.workload.data.dataset.test)


class Costs(Measure):
    def prepare(self) -> None:
        self.state |= {"costs": dict.fromkeys(COST_NAMES, 0), "simulated_seconds": 0.0}

    def after_round(self, report: RoundReport) -> Fields:
        fields: Fields = total_costs(report.costs)
        for name, spent in fields.items():
            self.state["costs"][name] += spent
        self.state["simulated_seconds"] = report.notes.get("simulated_seconds")
        fields["samples"] = report.samples
        return fields | ({"costs": report.costs} if self.run.settings.log.costs else {})

    def summarise(self, rows: Rows) -> Fields:
        return {**self.state["costs"], "simulated_seconds": self.state["simulated_seconds"]}


class Norms(Measure):
    def after_round(self, report: RoundReport) -> Fields:
        return {"norms": history_norms(report.updates, self.run.server.history)}
