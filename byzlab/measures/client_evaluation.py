"""What a run learns by asking its clients to evaluate, and what it decides from that."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from byzlab.evaluation.clients import Scores, pooled_scores, spread
from byzlab.evaluation.stopping import EarlyStopper
from byzlab.measures.base import Fields, Measure, Rows
from byzlab.measures.personal import fairness, floor
from byzlab.protocol.messages import Converged


class ClientEvaluation(Measure):
    """Every decision is taken on validation samples of clients that train, never on test."""

    def prepare(self) -> None:
        settings, server, unseen = self.run.settings, self.run.server, self.run.unseen
        self._objective = self.run.workload.objective
        self._pooled = partial(pooled_scores, self._objective)
        self._settings, self._server, self._unseen = settings, server, unseen
        self._seen = sorted(set(server.pool.ids).difference(unseen))
        self._stopper = EarlyStopper(settings.early_stop, settings.early_stop.patience or 0)
        self.state |= {"best": {}, "best_score": -math.inf, "stopped": {}}

    def evaluate(self) -> Fields | None:
        """The fields that come from the clients' own test samples."""
        settings, server = self._settings, self._server
        is_tuned, has_global_model = settings.finetune.is_on, self.run.has_global_model
        is_asked = settings.log.client_tests or self.run.population.is_personalised
        if has_global_model and not (is_asked or self._unseen or is_tuned):
            return {}
        tests = server.test_model(server.pool.ids)
        infos = {info.id: info for info in server.pool.describe(server.pool.ids)}
        sizes = {client: info.num_test_samples for client, info in infos.items()}
        name = self._objective.headline
        fields: Fields = {f"client_{name}": spread(self._objective, tests, sizes)}
        fields |= fairness(self.run, tests, infos)
        if not has_global_model:
            fields |= self._pooled({client: tests[client] for client in self.run.honest}, sizes)
            if not math.isfinite(fields["loss"]):
                return None
        if is_tuned:
            fields[f"finetuned_{name}"] = self._pooled(tests, sizes)[name]
        if self._unseen:
            seen, unseen = (
                self._pooled({c: tests[c] for c in ids}, sizes)[name]
                for ids in (self._seen, self._unseen)
            )
            fields |= {f"seen_{name}": seen, f"unseen_{name}": unseen}
            if name == "accuracy":  # Reports show it in percentage points.
                fields["participation_gap"] = seen - unseen
        if settings.log.client_tests:
            fields["client_tests"] = {
                c: {**test, "samples": sizes[c], "group": infos[c].group}
                for c, test in tests.items()
            }
        return fields

    def after_evaluation(self, round_number: int, tested: Mapping[str, Any]) -> Fields:
        """Score the model on validation, note a best round, and retire stalled clients."""
        if not self._settings.evaluation.validation:
            return {}
        pool = self._server.pool
        scores = pool.test(self._seen, self._server.model, "validation")
        sizes = {info.id: info.num_validation_samples for info in pool.describe(self._seen)}
        pooled = self._pooled(scores, sizes)
        if self._score(pooled) > self.state["best_score"]:
            self.state["best_score"] = self._score(pooled)
            headline = self._objective.headline
            names = headline, f"finetuned_{headline}", f"personal_{headline}"
            kept = [name for name in names if name in tested]
            self.state["best"] = {"best_round": round_number}
            self.state["best"] |= {f"best_{name}": tested[name] for name in kept}
        fields: Fields = {f"validation_{name}": value for name, value in pooled.items()}
        if stalled := self._stalled(scores, pooled):
            self._server.participants = sorted(set(self._server.participants).difference(stalled))
            self.state["stopped"] |= dict.fromkeys(stalled, round_number)
            pool.send(Converged(clients=stalled, round=round_number))
        return fields

    def summarise(self, rows: Rows) -> Fields:
        fields = dict(self.state["best"])
        if self.run.has_diverged and self.run.population.is_personalised and self.run.is_in_process:
            fields |= floor(self.run, self._server.pool.describe(self.run.honest))
        if self._unseen:
            fields["unseen"] = self._unseen
        if self._settings.early_stop.patience is not None:
            fields["stopped_early"] = not self._server.participants
            fields["stopped_at"] = self.state["stopped"]
        return fields

    def state_dict(self) -> dict[str, Any]:
        return {"own": super().state_dict(), "stopper": self._stopper.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state["own"])
        self._stopper.load_state_dict(state["stopper"])

    def _stalled(self, scores: Scores, pooled: Mapping[str, float]) -> list[int]:
        active, has_stalled = self._server.participants, self._stopper.has_stalled
        if self._settings.early_stop.patience is None:
            return []
        if self._settings.early_stop.scope == "global":
            return active if has_stalled("global", self._score(pooled)) else []
        return [c for c in active if has_stalled(str(c), self._score(scores[c]))]

    def _score(self, scores: Mapping[str, float]) -> float:
        if self._settings.evaluation.metric == "loss":
            return -scores["loss"]
        return scores[self._objective.headline] * (1 if self._objective.higher_is_better else -1)
