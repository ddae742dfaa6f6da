"""One experiment in memory: it plays rounds and has them measured, and touches no file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from byzlab.core.attributes import Attributes
from byzlab.core.doubles import Double, set_apart
from byzlab.core.snapshots import snapshot, without_copying
from byzlab.core.state import Checkpointed
from byzlab.data.federated import ReplacedShards
from byzlab.errors import InputError
from byzlab.measures.base import Measure, Rows, RunView
from byzlab.measures.privacy_account import PrivacyAccount
from byzlab.network.host import Host
from byzlab.protocol.plan import RoundReport
from byzlab.store.dependencies import Dependencies
from byzlab.store.sources import users_code

Row = dict[str, Any]

_MOST_CLASSES_LOGGED = 20  # A larger confusion matrix is kept for the last round only.


class Simulation(RunView):
    """Call `step` until `done`, or drive `server` by hand."""

    # Set as it is assembled.
    host: Host
    measures: dict[str, Measure]
    attributes: Attributes
    shards: ReplacedShards
    dependencies: Dependencies
    estimated_bytes: float
    assemble_again: Callable[..., "Simulation"]  # with any keys of the config changed

    aggregation_seconds: float | None = None  # the last round's; logs hold no real time
    lacks_checkpoints = False
    _scores: Mapping[str, Any] = {}  # of the latest evaluation
    _shared: Double[Any] | None = None  # a fork's own class attributes and globals
    _shorter: "Simulation | None" = None  # the run that this one continues
    _is_continued = False  # A longer run goes on from its last round.

    @property
    def done(self) -> bool:
        is_over = self.server.round > self.settings.rounds or not self.server.participants
        return self.has_diverged or is_over

    @property
    def may_store_clients(self) -> bool:
        """Not if they are elsewhere, nor in a private run, since their state has no noise."""
        is_private = any(isinstance(m, PrivacyAccount) for m in self.measures.values())
        return self.is_in_process and not is_private

    def step(self) -> Row:
        """Play one round, and return its line for rounds.jsonl."""
        server, restarts = self.server, self.server.pool.transport.restarts
        if server.round <= max(self.settings.continued_from, default=0):
            return self._step_as_shorter()
        try:
            with self._as_itself():
                for measure in self.measures.values():
                    measure.before_round()
                before = server.model.weights
                report = server.run_round()
                with server.keyed("evaluate"):
                    row = self._row_for(report, has_moved=not before.equal(server.model.weights))
        except BaseException:
            self.close()
            raise
        if server.pool.transport.restarts > restarts:
            row["workers_restarted"] = server.pool.transport.restarts - restarts
        if self.done:
            server.pool.finish(server.model)
            self.close()
        return row

    def fork(self) -> "Simulation":
        """An independent copy of the run as it stands. Each goes on as the original would have."""
        if not self.is_in_process:
            raise InputError("a run whose clients are in other processes can't be forked")
        with self._as_itself():
            state, shared = self.state_dict(), set_apart(*users_code(self.config))
        with shared.acting(), without_copying():
            other = self.assemble_again()
            other.load_state_dict(state)
        other._shared = shared
        return other

    def close(self) -> None:
        """Free the transport's sockets and workers. The last round and any failure do it too."""
        self.server.pool.close()

    def evaluate(self) -> Row | None:
        """The test metrics now; None if the model's outputs are not finite."""
        with self._as_itself(), self.server.keyed("evaluate"):
            return self._measured()

    def summarise(self, rows: Rows) -> Row:
        objective, data = self.workload.objective, self.workload.data
        name, declared = objective.headline, objective.declarations()
        summary: Row = {"status": "finished", "rounds": self.server.round - 1}
        if self.has_diverged:
            summary |= {"status": "diverged", name: objective.when_diverged()}
            summary[f"last_{name}"] = self._scores.get(name)
        else:
            summary |= self._scores
        summary |= {"headline": name, "higher_is_better": objective.higher_is_better}
        summary |= objective.facts()
        rows = list(rows) if isinstance(rows, Iterator) else rows
        with self._as_itself():
            for measure in self.measures.values():
                _add(summary, measure.summarise(rows), measure)
                declared |= measure.metric_info
        summary |= self._about_length()
        knowledge = [group.attack.sees for group in self.adversary.groups]
        return summary | {
            "metric_info": declared,
            "attack_sees": max(knowledge).name if knowledge else None,
            "model_sha256": self.server.model.sha256(),
            "class_counts": data.class_counts(),
            "class_names": data.dataset.class_names,
        }

    def state_dict(self) -> dict[str, Any]:
        """A snapshot, which later rounds leave as it is."""
        if not self.server.is_between_rounds:
            raise InputError("a run is copied between rounds: call server.update_model() first")
        with self._as_itself():
            return snapshot(
                lambda: {
                    "progress": {"diverged": self.has_diverged, "evaluation": self._scores},
                    "measures": {name: m.state_dict() for name, m in self.measures.items()},
                    **{name: part.state_dict() for name, part in self._parts().items()},
                }
            )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = snapshot(lambda: state)
        self.has_diverged, self._scores = (state["progress"][k] for k in ("diverged", "evaluation"))
        with self._as_itself(), without_copying():
            for name, part in self._parts().items():
                part.load_state_dict(state[name])
            for name, measure in self.measures.items():
                measure.load_state_dict(state["measures"].get(name, {}))

    def _step_as_shorter(self) -> Row:
        """A continued run's early rounds were played in the belief that it would end sooner."""
        if not self.is_in_process:
            raise InputError("continued_from needs transport=in_process")
        with self._as_itself():
            if self._shorter is None:
                *earlier, rounds = self.settings.continued_from
                self._shorter = self.assemble_again(rounds=rounds, continued_from=earlier)
                self._shorter._is_continued = True
            self._shorter.load_state_dict(self.state_dict())
            row = self._shorter.step()
            self.load_state_dict(self._shorter.state_dict())
        if self._shorter.done:
            self._shorter = None
        return row

    def _about_length(self) -> Row:
        readers, lengths = sorted(self.server.plan.length.readers), self.settings.continued_from
        changes = [f"{reader} first planned for {n} rounds" for reader in readers for n in lengths]
        return {"depends_on_rounds": readers} | ({"length_changed": changes} if changes else {})

    def _parts(self) -> dict[str, Checkpointed]:
        return {
            "server": self.server,
            "population": self.server.pool,
            "adversary": self.adversary,
            "attributes": self.attributes,
            "shards": self.shards,
        }

    def _as_itself(self) -> AbstractContextManager[object]:
        return nullcontext() if self._shared is None else self._shared.acting()

    def _row_for(self, report: RoundReport, has_moved: bool) -> Row:
        self.aggregation_seconds = report.seconds
        row: Row = {"round": report.round, "selected": report.selected, **report.notes}
        if report.skipped is not None:
            row["skipped"] = report.skipped
        if report.outcome is not None and not (has_moved and report.outcome.delta.any()):
            row["idle"] = True
        if report.log:
            row["defence"] = report.log
        for measure in self.measures.values():
            _add(row, measure.after_round(report), measure)
        first, every = self.settings.eval_from, self.settings.eval_every
        is_due = (report.round >= first and report.round % every == 0) or self.done
        self.has_diverged = self._is_beyond_training(report)
        if is_due and not self.has_diverged:
            row |= self._evaluation(report.round)
            if len(row.get("confusion", ())) > _MOST_CLASSES_LOGGED and not self.done:
                del row["confusion"]
        return row

    def _measured(self) -> Row | None:
        scores: Row = {}
        for measure in self.measures.values():
            if (found := measure.evaluate()) is None:
                return None
            _add(scores, found, measure)
        return scores

    def _evaluation(self, round_number: int) -> Row:
        if self._awaits_repair():
            self.server.finish_model()
        if (scores := self._measured()) is None:
            self.has_diverged = True
            return {}
        for measure in self.measures.values():
            _add(scores, measure.after_evaluation(round_number, scores), measure)
        if self._awaits_repair():  # These scores have stopped the run early.
            return self._evaluation(round_number)
        self._scores = scores
        return scores

    def _awaits_repair(self) -> bool:
        goes_on = self._is_continued and self.server.participants
        return self.done and not goes_on and self.server.plan.repair.is_pending

    def _is_beyond_training(self, report: RoundReport) -> bool:
        """The weights are not finite, or are so large that no honest client's update is."""
        if not self.server.model.is_finite():
            return True
        if self.server.model.is_ensemble:  # A round's honest clients may all be in spoilt groups.
            return False
        if report.outcome is not None and not report.outcome.dropped:
            return False
        is_honest = self.honest_rows(report)
        return bool(is_honest.any() and not report.updates.well_formed()[is_honest].any())


def _add(fields: Row, more: Mapping[str, Any] | None, measure: Measure) -> None:
    if taken := fields.keys() & (more or {}):
        raise InputError(f"{type(measure).__name__} gives `{min(taken)}`, a name that is taken")
    fields |= more or {}
