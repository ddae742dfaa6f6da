"""A defence's worst case, and what a paper reports beside it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from byzlab.auditing import audit_warnings, lineup
from byzlab.auditing.explanation import explanation_of
from byzlab.auditing.findings import SEARCH, Finding
from byzlab.auditing.jobs import Plan, carry_out, together
from byzlab.auditing.procedure import Examination, Ranking
from byzlab.auditing.record import write_record
from byzlab.auditing.robustness import largest_coefficient
from byzlab.auditing.setup import AuditSetup, Lines, assembled, key_of
from byzlab.config.aliases import DEFENCE
from byzlab.config.components import resolve
from byzlab.core.doubles import set_apart
from byzlab.errors import InputError
from byzlab.store.sources import users_code

if TYPE_CHECKING:
    import pandas as pd

_CONFORMANCE_ROUNDS = 6  # after any in which the rule judges nobody


def audit(
    overrides: Sequence[str] = (), config_dir: str | Path | None = None, *, quick: bool = False
) -> "Audit":
    """Find the worst case of the defence that these overrides name. See docs/audit.md."""
    found = Audit(AuditSetup.read(overrides, config_dir), quick)
    write_record(found)
    return found


def measure_together(audits: Sequence["Audit"]) -> None:
    """Run what their costly properties need in shared batches, so that few cores wait."""
    carry_out(together(each._measurements() for each in audits))


class Audit:
    """Each property runs what it needs when it is first read."""

    def __init__(self, setup: AuditSetup, is_quick: bool = False, label: str = "") -> None:
        self.setup, self.is_quick = setup, is_quick
        attacks = lineup.quick_lineup(setup) if is_quick else lineup.full_lineup(setup)
        self._examination = Examination(setup, attacks, label)

    def __repr__(self) -> str:
        scores = f"{self.clean_score:.4g} clean, {self.worst_score:.4g} under {self.attack}"
        return f"<Audit of {self.defence}: {self.metric} {scores}>"

    @property
    def defence(self) -> str:
        lines = self.setup.defence
        unnamed = lineup.MEAN * all(key_of(line) == "repair" for line in lines)
        return " ".join([*unnamed, *lines]).removeprefix("aggregator=")

    @property
    def metric(self) -> str:
        """The objective's headline, which the scores are values of."""
        return self.setup.scale.metric

    @property
    def clean_score(self) -> float:
        return self.clean.score

    @property
    def worst_score(self) -> float:
        """The lowest mean over the seeds that any one attack reached."""
        return self.worst.score

    @property
    def late_score(self) -> float | None:
        """The worst case's mean over the last fifth of the rounds, if enough were evaluated.

        A run with a repair has none, since only its last round is sure to be repaired.
        """
        is_repaired = f"unrepaired_{self.metric}" in self.clean.runs[0].summary
        return None if is_repaired else self.worst.mean_between(0.8, 1)

    @property
    def certified_accuracy(self) -> float | None:
        """What no attack by these many clients can go below, if the rule has such a certificate.

        It is the mean over the seeds of the runs with no attack. None if the rule can be crashed.
        """
        curves = [run.summary.get("certified_by_attackers") for run in self.clean.runs]
        if self.metric != "accuracy" or self.worst.error or not all(curves):
            return None
        return fmean(curve[min(self.setup.attackers, len(curve) - 1)] for curve in curves if curve)

    @property
    def clean_accuracy(self) -> float:
        return self._as_accuracy(self.clean_score)

    @property
    def worst_accuracy(self) -> float:
        return self._as_accuracy(self.worst_score)

    @property
    def attack(self) -> str:
        """The one behind the worst case, with any settings that aren't its defaults."""
        return self.worst.name

    @property
    def attacks_tried(self) -> int:
        return len({finding.attack for finding in (*self.screened, *self.confirmed)})

    @property
    def account(self) -> str:
        return explanation_of(self.worst)

    @property
    def errors(self) -> list[str]:
        """Each attack that made the defence raise an error, or that failed by itself."""
        _ = self.worst
        return list(audit_warnings.about_failures([*self._examination.attempted.values()]))

    @property
    def command(self) -> str:
        """It replays the worst case."""
        return self.setup.command(self.worst.attack, [run.seed for run in self.worst.runs])

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each attack, worst first. Only the strongest were run on every seed."""
        import pandas as pd

        findings = {finding.attack: finding for finding in (*self.screened, *self.confirmed)}
        return pd.DataFrame(
            {"attack": f.name, "sees": f.sees, "seeds": len(f.runs), self.metric: f.score}
            for f in sorted(findings.values(), key=lambda finding: finding.merit)
        )

    @cached_property
    def clean(self) -> Finding:
        if isinstance(found := carry_out(self._examination.clean()), str):
            raise InputError(f"the defence fails without any attack: {found}")
        return found

    @property
    def screened(self) -> list[Finding]:
        return self._ranking.screened

    @property
    def confirmed(self) -> list[Finding]:
        return self._ranking.confirmed

    @property
    def worst(self) -> Finding:
        return self.confirmed[0]

    @cached_property
    def worst_node(self) -> Finding | None:
        """On a graph, the attack with the worst `worst_node_score`; None with a server."""
        if not self.setup.is_gossip:
            return None
        return carry_out(self._examination.worst_node(self._ranking))

    @cached_property
    def by_knowledge(self) -> dict[str, Finding]:
        """For each level of `Sees`, the worst case among attacks that see no more than that."""
        return carry_out(self._examination.by_knowledge(self._ranking))

    @cached_property
    def breakdown_point(self) -> int | None:
        """The least number of attackers that ruins the model."""
        return carry_out(self._examination.breakdown_point(self.clean, self._ranking))

    @cached_property
    def backdoors(self) -> list[Finding]:
        """Attacks with a target that leave the model useful, the most successful first."""
        return carry_out(self._backdoors())

    @property
    def false_alarm_rate(self) -> float | None:
        """With no attack; None for a rule that gives no weights or verdicts."""
        return self.clean.mean("false_alarm_rate")

    @property
    def aggregation_seconds(self) -> float | None:
        return self.clean.mean("aggregation_seconds")

    @cached_property
    def robustness_coefficient(self) -> float | None:
        """The largest of any round, under the worst attack, on the first seed."""
        run = self.worst.runs[0]
        if run.folder is None or self.setup.is_gossip:
            return None
        return largest_coefficient(self.setup.cell(run.attack, run.seed).config, run.folder)

    @cached_property
    def conformance(self) -> dict[str, str | None]:
        """For each of the kit's checks, why it failed; None if it passed."""
        config = self.setup.cell((), self.setup.seeds[0]).config
        parts = {"aggregator": config["aggregator"], "pre": config["pre"]}

        def fresh() -> Any:
            return resolve(DEFENCE)(**parts)

        verdicts: dict[str, str | None] = {}
        with set_apart(*users_code(parts)).acting():
            rounds = _CONFORMANCE_ROUNDS + fresh().needs.blind_rounds
            for case in resolve("byzlab.aggregators.defence_checks")(fresh, rounds=rounds):
                try:
                    case()
                except AssertionError as failure:
                    verdicts[case.check.__name__] = str(failure).partition(": ")[2]
                verdicts.setdefault(case.check.__name__, None)
        return verdicts

    @cached_property
    def references(self) -> dict[str, Finding]:
        """With no attack, the plain mean and the defence's root set alone; and the oracle."""
        seeds = self.setup.seeds
        found = {
            "mean": self._reference(lineup.MEAN, (), seeds),
            "oracle": self._reference(lineup.ORACLE, ("attack=free_rider",), seeds),
        }
        with assembled(self.setup.cell((), seeds[0]).config) as simulation:
            size = simulation.server.defence.needs.root_size
            repair_size = simulation.server.plan.repair.root_size
        if repair_size:
            alone = (*lineup.ROOT_ALONE, f"repair.root_size={repair_size}")
            found["augmented root set alone"] = self._reference(alone, (), seeds)
        if self.setup.is_gossip:
            found["no communication"] = self._reference(lineup.ALONE, (), seeds)
        elif size:
            alone = (*lineup.ROOT_ONLY, f"aggregator.root_size={size}")
            found["root set alone"] = self._reference(alone, (), seeds)
        return {name: finding for name, finding in found.items() if finding}

    @cached_property
    def baselines(self) -> list["Audit"]:
        """The same audit of those of a few strong rules that accept this federation."""
        usual = lineup.GOSSIP_BASELINES if self.setup.is_gossip else lineup.BASELINES
        others = (lines for lines in usual if lines != self.setup.defence)
        audits = [
            Audit(self.setup.with_defence(o), self.is_quick, f"{' '.join(o)}: ") for o in others
        ]
        return [a for a in audits if isinstance(carry_out(a._examination.clean()), Finding)]

    @cached_property
    def warnings(self) -> list[str]:
        scale, worst = self.setup.scale, self.worst
        found = [*audit_warnings.about_worst(worst, self.clean_score), *self.errors]
        adaptive = next((f for f in self.confirmed if f.is_adaptive), None)
        if not scale.is_ruin(worst.score, self.clean_score):
            found += audit_warnings.about_convergence(self.clean)
            found += audit_warnings.about_budget(self.confirmed, self.clean_score)
            found += audit_warnings.about_tracing([*self.confirmed, *self.screened])
            if not (self.is_quick or self.setup.is_small or self.setup.is_gossip):
                found.append(audit_warnings.NOT_UNROLLED)
            if adaptive and adaptive.attack[:1] == SEARCH and not adaptive.error:
                for run in adaptive.runs:
                    found += audit_warnings.about_search(run, self.clean_score)
        attack, clean = SEARCH if adaptive else worst.attack, self.references.get("mean")
        mean = self._reference(lineup.MEAN, attack, self.setup.seeds[:1])
        if (
            mean
            and clean
            and not (scale.has_learnt(clean.score) and scale.is_ruin(mean.score, clean.score))
        ):
            found.append(
                "even the undefended mean survived, so this setting says little about a defence: "
                "check that the model learns, and that the attackers take part"
            )
        found += (f"with no attack, {text}" for text in self.clean.runs[0].ending.warnings)
        return list(dict.fromkeys(found))

    @cached_property
    def _ranking(self) -> Ranking:
        return carry_out(self._worst_case())

    def _worst_case(self) -> Plan[Ranking]:
        ranking = yield from self._examination.worst_case(self.clean)
        if not ranking.confirmed:
            *_, last = self._examination.attempted.values()
            raise InputError(f"no attack could be run: {last.ending.error}")
        return ranking

    def _backdoors(self) -> Plan[list[Finding]]:
        found = yield from self._examination.backdoors(self.clean, self.screened)
        return sorted(found, key=lambda finding: -finding.success)

    def _measurements(self) -> Plan[None]:
        self._ranking = ranking = yield from self._worst_case()
        plans: list[Plan[Any]] = [
            self._examination.breakdown_point(self.clean, ranking),
            self._examination.by_knowledge(ranking),
            self._backdoors(),
        ]
        self.breakdown_point, self.by_knowledge, self.backdoors = yield from together(plans)

    def _reference(self, rule: Lines, attack: Lines, seeds: Sequence[int]) -> Finding | None:
        other = self._examination.under(self.setup.with_defence(rule).in_details())
        stage = f"{rule[0].removeprefix('aggregator=')}, for reference"
        return next(iter(carry_out(other.findings(stage, [attack], seeds))), None)

    def _as_accuracy(self, score: float) -> float:
        if self.metric not in ("accuracy", "personal_accuracy"):
            raise InputError(f"this objective reports {self.metric}: read clean_score, worst_score")
        return score
