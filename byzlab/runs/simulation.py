"""One experiment in memory: it plays rounds and measures them, and touches no file."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from statistics import mean
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import nn

from byzlab.config.composition import Config
from byzlab.config.settings import Settings
from byzlab.core.attributes import Attributes
from byzlab.core.layout import ModelState
from byzlab.core.reach import Lent
from byzlab.core.state import Checkpointed
from byzlab.engines.workload import Workload
from byzlab.evaluation.clients import history_norms
from byzlab.evaluation.model import evaluate, success_fields
from byzlab.network.host import Host
from byzlab.protocol.costs import COST_NAMES, total_costs
from byzlab.protocol.messages import AskSuccess
from byzlab.protocol.plan import RoundReport
from byzlab.protocol.pool import column
from byzlab.runs.backdoor_measures import Unpoisoned, lifespans
from byzlab.runs.certificate import Certificate
from byzlab.runs.client_evaluation import ClientEvaluation
from byzlab.runs.dependencies import Dependencies
from byzlab.runs.detection import judge_round, judge_run
from byzlab.runs.privacy_account import Account

if TYPE_CHECKING:
    from attacks.adversary import Adversary
    from server import Server

Row = dict[str, Any]

_MOST_CLASSES_LOGGED = 20  # A larger confusion matrix is kept for the last round only.


class Simulation(Lent):
    """Call `step` until `done`, or drive `server` by hand."""

    def __init__(
        self,
        config: Config,
        settings: Settings,
        workload: Workload,
        server: "Server",
        host: Host,
        adversary: "Adversary",
        unseen: list[int],
    ) -> None:
        self.config, self.settings, self.workload = config, settings, workload
        self.server, self.host, self.adversary = server, host, adversary
        self.population = host.population
        self.aggregation_seconds: float | None = None  # the last round's; logs hold no real time
        self.estimated_bytes = 0.0
        self.unpoisoned: Unpoisoned | None = None
        self.privacy: Account | None = None
        self.dependencies = Dependencies(config)
        self.methods: tuple[object, ...] = ()  # the parts that a user may have written
        self.attributes = Attributes([])
        self.lacks_checkpoints = False
        self._by_client = ClientEvaluation(settings, workload.objective, server, unseen)
        self._certificate = Certificate(settings, workload, server.defence)
        self._function = workload.function()
        self._progress: dict[str, Any] = {
            "diverged": False,
            "evaluation": {},  # the latest
            "costs": dict.fromkeys(COST_NAMES, 0),
            "simulated_seconds": 0.0,
        }

    @property
    def done(self) -> bool:
        is_over = self.server.round > self.settings.rounds or not self.server.participants
        return self._progress["diverged"] or is_over

    @property
    def _restarts(self) -> int:
        return int(getattr(self.server.pool.transport, "restarts", 0))

    def step(self) -> Row:
        """Play one round, and return its line for rounds.jsonl."""
        restarts = self._restarts
        try:
            row = self._play()
        except BaseException:
            self.close()
            raise
        if self._restarts > restarts:
            row["workers_restarted"] = self._restarts - restarts
        if self.done:
            self.server.pool.finish(self.server.model)
            self.close()
        return row

    def close(self) -> None:
        """Free the transport's sockets and workers. The last round and any failure do it too."""
        self.server.pool.close()

    def _play(self) -> Row:
        before = self.server.model.weights
        with self.privacy.round() if self.privacy else nullcontext():
            report, log = self.server.run_round(), self.settings.log
        self.aggregation_seconds = report.seconds
        costs = total_costs(report.costs)
        for name, spent in costs.items():
            self._progress["costs"][name] += spent
        row: Row = {"round": report.round, "selected": report.selected}
        row |= judge_round(report, self.adversary) | costs | report.notes
        self._progress["simulated_seconds"] = row.get("simulated_seconds")
        if report.skipped is not None:
            row["skipped"] = report.skipped
        if report.outcome is not None and (
            not report.outcome.delta.any() or before.equal(self.server.model.weights)
        ):
            row["idle"] = True
        if report.log:
            row["defence"] = report.log
        if log.norms:
            row["norms"] = history_norms(report.updates, self.server.history)
        if log.costs:
            row["costs"] = report.costs

        first, every = self.settings.eval_from, self.settings.eval_every
        is_due = (report.round >= first and report.round % every == 0) or self.done
        if self._is_beyond_training(report):
            self._progress["diverged"] = True
        elif is_due:
            if (evaluation := self.evaluate()) is None:
                self._progress["diverged"] = True
            else:
                evaluation |= self._by_client.validate(report.round, evaluation)
                self._progress["evaluation"] = evaluation
                row |= evaluation
                if len(row.get("confusion", ())) > _MOST_CLASSES_LOGGED and not self.done:
                    del row["confusion"]
        return row

    def evaluate(self) -> Row | None:
        """The test metrics now; None if the model's outputs are not finite."""
        if self.settings.baseline == "local":  # There is no global model to speak of.
            own = self._by_client.test()
            return own if np.isfinite(own["loss"]) else None
        with self.server.keyed("evaluate"):
            fields = evaluate(self._function, self.server.model, self.workload.data.dataset.test)
        return fields and fields | self._attack_success() | self._by_client.test()

    def model(self) -> nn.Module:
        """A copy of the global model."""
        model = self.server.model
        return self._function.with_buffers(model.buffers).module(model.weights)

    def summarise(self, rows: Iterable[Row]) -> Row:
        dataset, evaluation = self.workload.data.dataset, self._progress["evaluation"]
        objective = self.workload.objective
        knowledge = [group.attack.sees for group in self.adversary.groups]
        summary: Row = {"status": "finished", "rounds": self.server.round - 1}
        if self._progress["diverged"]:
            summary |= {"status": "diverged", objective.headline: objective.when_diverged()}
            summary[f"last_{objective.headline}"] = evaluation.get(objective.headline)
            if "attack_success" in evaluation or self.adversary.success_sets():
                summary["attack_success"] = 1.0  # The worst case: diverging never flatters a rule.
        else:
            summary |= evaluation
            summary |= self._certificate.summarise(self.server.model, summary["rounds"])
        if self.privacy or any(g.timing.stop for g in self.adversary.targeted):
            rows = list(rows)
        threshold = self.settings.success.threshold
        return {
            **summary,
            "headline": objective.headline,
            "higher_is_better": objective.higher_is_better,
            "measures": objective.declarations(),
            **objective.facts(),
            **(self.privacy.summarise(rows) if self.privacy else {}),
            **lifespans(rows, self.adversary, threshold, self._progress["diverged"]),
            **judge_run(rows, self.adversary),
            "attack_sees": max(knowledge).name if knowledge else None,
            **self._by_client.summarise(),
            **self._progress["costs"],
            "simulated_seconds": self._progress["simulated_seconds"],
            "model_sha256": self.server.model.sha256(),
            "class_counts": self.workload.data.class_counts(),
            "class_names": dataset.class_names,
        }

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {"progress": self._progress, **parts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._progress = state["progress"]
        for name, part in self._parts().items():
            part.load_state_dict(state.get(name, {}))  # An earlier release had fewer parts.

    def _parts(self) -> dict[str, Checkpointed]:
        return {
            "server": self.server,
            "population": self.server.pool,
            "adversary": self.adversary,
            "assessor": self._by_client,
            "attributes": self.attributes,
            **({} if self.unpoisoned is None else {"unpoisoned": self.unpoisoned}),
            **({} if self.privacy is None else {"privacy": self.privacy}),
        }

    def _attack_success(self) -> Row:
        fields = success_fields(self._success_on(self.server.model))
        if self.unpoisoned and (model := self.unpoisoned.model_at(self.server.round)):
            fields |= success_fields(self._success_on(model), "unpoisoned_success")
        return fields

    def _success_on(self, model: ModelState) -> dict[str, float]:
        """The attackers' hosts measure it, since only they hold a trigger that has been learnt."""
        groups = {group.name: sorted(group.members) for group in self.adversary.targeted}
        asked = sorted(client for members in groups.values() for client in members)
        reports = self.server.pool.send(AskSuccess(clients=asked, model=model)) if asked else []
        by_group = {}
        for name, members in groups.items():
            rates = column(reports, "success", members)
            if len(known := rates[rates >= 0]):
                by_group[name] = mean(known.tolist())
        return by_group

    def _is_beyond_training(self, report: RoundReport) -> bool:
        """The weights are not finite, or are so large that no honest client's update is."""
        if not self.server.model.is_finite():
            return True
        if report.outcome is not None and not report.outcome.dropped:
            return False
        attackers = list(self.adversary.attackers_in(report.round))
        is_honest = ~np.isin(report.updates.ids, attackers)
        return bool(is_honest.any() and not report.updates.well_formed()[is_honest].any())
