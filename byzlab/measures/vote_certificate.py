"""The accuracy that a vote of groups keeps, whatever some number of clients do."""

from byzlab.evaluation.majority import certified_accuracies
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.measures.starting_run import starting_run


class VoteCertificate(Measure):
    def before_round(self) -> None:
        if self.run.server.round == 1:
            workload = self.run.workload
            starting_run(self.run, workload.layout.read(workload.model))

    def summarise(self, rows: Rows) -> Fields:
        server, workload = self.run.server, self.run.workload
        dataset, f = workload.data.dataset, server.defence.f
        fields: Fields = {"num_groups": len(server.model.members())}
        # One client could reach every group through these.
        reasons = [f"{what} ({remedy})" for what, remedy in dataset.fitted.items()]
        start = self.run.settings.start_from
        if start.get("path") is not None and not start.get("public"):
            reasons.append("the model in start_from (if none does, set start_from.public=true)")
        if reasons:
            return fields | {"certificate_void": reasons}
        with server.keyed("evaluate"):  # A model that draws at random votes as it did for accuracy.
            counts = workload.function().votes(server.model, dataset.test.inputs)
        # Every run with so many clients has the same entries, whatever its number of groups.
        most = max(f, workload.data.num_clients // 2 + 1)
        curve = certified_accuracies(counts.cpu().numpy(), dataset.test.labels.cpu().numpy(), most)
        if self.run.has_diverged:  # Its accuracy is given as chance, which no model has earned.
            curve = [0.0] * len(curve)
        return fields | {
            "certified_accuracy": curve[f],
            "certified_attackers": f,
            "certified_by_attackers": curve,
        }
