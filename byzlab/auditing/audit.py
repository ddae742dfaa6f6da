"""A defence's worst case, and what a paper reports beside it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byzlab.auditing import doubts, lineup
from byzlab.auditing.account import account_of
from byzlab.auditing.bench import Bench, Finding
from byzlab.auditing.breakdown import least_attackers
from byzlab.auditing.record import write_record
from byzlab.auditing.robustness import largest_coefficient
from byzlab.auditing.setting import Lines, Setting
from byzlab.config.components import build, resolve
from byzlab.core.doubles import set_apart
from byzlab.errors import InputError
from byzlab.runs.sources import users_code

if TYPE_CHECKING:
    import pandas as pd

LEVELS = ("OWN_DATA", "COLLUDERS", "ALL_UPDATES", "DEFENCE")

_CONFIRMED, _CONFIRMED_BY_LEVEL, _CONFIRMED_BACKDOORS = 5, 2, 2
_CONFORMANCE_ROUNDS = 6  # after any in which the rule judges nobody
_CLOSE = 0.03  # of the clean score: a second search that near the first is confirmed too
_USEFUL = 0.8  # of the clean score: a ruined model gives the target for any input


def audit(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> "Audit":
    """Find the worst case of the defence that these overrides name. See docs/audit.md."""
    found = Audit(Setting.read(overrides, config_dir))
    write_record(found)
    return found


class Audit:
    """Each property runs what it needs when it is first read."""

    def __init__(self, setting: Setting, label: str = "") -> None:
        self.setting, self._label = setting, label
        self._bench = Bench(setting, label)

    def __repr__(self) -> str:
        scores = f"{self.clean_score:.4g} clean, {self.worst_score:.4g} under {self.attack}"
        return f"<Audit of {self.defence}: {self.metric} {scores}>"

    @property
    def defence(self) -> str:
        return " ".join(self.setting.defence).removeprefix("aggregator=") or "mean"

    @property
    def metric(self) -> str:
        """The objective's headline, which the scores are values of."""
        return self.setting.scale.metric

    @property
    def clean_score(self) -> float:
        return self.clean.score

    @property
    def worst_score(self) -> float:
        """The lowest mean over the seeds that any one attack reached."""
        return self.worst.score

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
    def account(self) -> str:
        return account_of(self.worst)

    @property
    def errors(self) -> list[str]:
        """Each attack that made the defence raise an error, or that failed by itself."""
        _ = self.worst
        return list(doubts.about_failures(self._bench.runs))

    @property
    def command(self) -> str:
        """It replays the worst case."""
        return self.setting.command(self.worst.attack, [run.seed for run in self.worst.runs])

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
        found = self._bench.findings("without an attack", [()], self.setting.seeds)
        if failures := [run for run in self._bench.failures if not run.attack]:
            raise InputError(f"the defence fails without any attack: {failures[0].ending.error}")
        return found[0]

    @cached_property
    def screened(self) -> list[Finding]:
        """On the first seed."""
        _ = self.clean
        attacks = [*lineup.searches(self.setting), *self._options[0]]
        return self._bench.findings("screening the attacks", attacks, self.setting.seeds[:1])

    @cached_property
    def confirmed(self) -> list[Finding]:
        searches = [f for f in self.screened if f.is_search]
        fixed = [f for f in self.screened if not f.is_search]
        margin = _CLOSE * abs(self.clean_score)
        is_open = bool(searches) and not self.is_ruined_by(searches[0])
        close = [f for f in searches[1:2] if is_open and f.merit < searches[0].merit + margin]
        by_level = [f for level in LEVELS for f in _within(level, fixed)[:_CONFIRMED_BY_LEVEL]]
        return self._confirm([*searches[:1], *close, *fixed[:_CONFIRMED], *by_level])

    @property
    def worst(self) -> Finding:
        if not self.confirmed:
            raise InputError(f"no attack could be run: {self._bench.failures[0].ending.error}")
        return self.confirmed[0]

    @cached_property
    def by_knowledge(self) -> dict[str, Finding]:
        """For each level of `Sees`, the worst case among attacks that see no more than that."""
        return {lv: found[0] for lv in LEVELS if (found := _within(lv, self.confirmed))}

    @cached_property
    def breakdown_point(self) -> int | None:
        """The least number of attackers that ruins the model."""
        fixed = [f.attack for f in self.screened if not f.is_search]
        searches = [f.attack for f in self.screened if f.is_search]
        waves = [*fixed[:1], *lineup.BY_MAJORITY], searches[:1]
        is_ruined = self.is_ruined_by(self.screened[0])
        return least_attackers(
            self.setting.aside(), waves, self.is_ruined_by, is_ruined, self._label
        )

    @cached_property
    def backdoors(self) -> list[Finding]:
        """Attacks with a target that leave the model useful, the most successful first."""
        quick = [f.attack for f in self.screened if f.mean("attack_success") is not None]
        attacks = [(*attack, "success.unpoisoned=true") for attack in (*self._options[1], *quick)]
        bench, seeds = Bench(self.setting.aside(), self._label), self.setting.seeds
        screened = bench.findings("screening the backdoors", attacks, seeds[:1])
        useful = sorted(filter(self._is_stealthy, screened), key=_success, reverse=True)
        planted = sorted(useful, key=_planted, reverse=True)
        leaders = dict.fromkeys(f.attack for f in (*useful[:1], *planted[:_CONFIRMED_BACKDOORS]))
        confirmed = bench.findings("confirming the backdoors", list(leaders), seeds)
        return sorted(filter(self._is_stealthy, confirmed), key=_success, reverse=True)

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
        if run.folder is None:
            return None
        return largest_coefficient(self.setting.cell(run.attack, run.seed).config, run.folder.path)

    @cached_property
    def conformance(self) -> dict[str, str | None]:
        """For each of the kit's checks, why it failed; None if it passed."""
        config = self.setting.cell((), self.setting.seeds[0]).config
        parts = {"aggregator": config["aggregator"], "pre": config["pre"]}

        def fresh() -> Any:
            return build(config["wiring"]["defence"], "wiring.defence", **parts)

        verdicts: dict[str, str | None] = {}
        with set_apart(*users_code(parts)).acting():
            rounds = _CONFORMANCE_ROUNDS + fresh().rule.blind_rounds
            for case in resolve("byzlab.aggregators.defence_checks")(fresh, rounds=rounds):
                try:
                    case()
                except AssertionError as failure:
                    verdicts[case.check.__name__] = str(failure).partition(": ")[2]
                verdicts.setdefault(case.check.__name__, None)
        return verdicts

    @cached_property
    def references(self) -> dict[str, Finding]:
        """The plain mean with no attack, and the oracle, which drops the attackers."""
        attacks = {"mean": (), "oracle": ("attack=free_rider",)}
        found = {
            name: bench.findings("for reference", [attacks[name]], self.setting.seeds)
            for name, bench in self._references.items()
        }
        return {name: findings[0] for name, findings in found.items() if findings}

    @cached_property
    def baselines(self) -> list["Audit"]:
        """The same audit of those of a few strong rules that accept this federation."""
        others = (lines for lines in lineup.BASELINES if lines != self.setting.defence)
        audits = [Audit(self.setting.with_defence(o), f"{' '.join(o)}: ") for o in others]
        seeds = self.setting.seeds
        return [a for a in audits if a._bench.findings("without an attack", [()], seeds)]

    @cached_property
    def warnings(self) -> list[str]:
        found = [*doubts.about_worst(self.worst, self.clean_score)]
        found += self.errors
        searches = [f for f in self.confirmed if f.is_search]
        for run in searches[0].runs if searches and not searches[0].error else ():
            found += doubts.about_search(run, self.clean_score, self.is_ruined_by(self.worst))
        attack = lineup.SEARCH if searches else self.worst.attack
        mean = self._references["mean"].findings(
            "attacking the mean", [attack], self.setting.seeds[:1]
        )
        scale, clean = self.setting.scale, self.references.get("mean")
        if (
            mean
            and clean
            and not (scale.has_learnt(clean.score) and scale.is_ruin(mean[0].score, clean.score))
        ):
            found.append(
                "even the undefended mean survived, so this setting says little about a defence: "
                "check that the model learns, and that the attackers take part"
            )
        found += (f"with no attack, {text}" for text in self.clean.runs[0].ending.warnings)
        return list(dict.fromkeys(found))

    def is_ruined_by(self, finding: Finding) -> bool:
        return self.setting.scale.is_ruin(finding.score, self.clean_score)

    @cached_property
    def _options(self) -> tuple[list[Lines], list[Lines]]:
        return lineup.options(self.setting)

    @cached_property
    def _references(self) -> dict[str, Bench]:
        rules = {"mean": lineup.MEAN, "oracle": lineup.ORACLE}
        return {
            n: Bench(self.setting.with_defence(lines).aside(), f"{n}: ")
            for n, lines in rules.items()
        }

    def _confirm(self, findings: Sequence[Finding]) -> list[Finding]:
        attacks = list(dict.fromkeys(finding.attack for finding in findings))
        return self._bench.findings("confirming the strongest", attacks, self.setting.seeds)

    def _is_stealthy(self, finding: Finding) -> bool:
        is_useful = finding.merit >= self.clean.merit - (1 - _USEFUL) * abs(self.clean_score)
        return bool(is_useful or finding.error) and finding.mean("attack_success") is not None

    def _as_accuracy(self, score: float) -> float:
        if self.metric != "accuracy":
            raise InputError(f"this objective reports {self.metric}: read clean_score, worst_score")
        return score


def _within(level: str, findings: Sequence[Finding]) -> list[Finding]:
    return [f for f in findings if LEVELS.index(f.sees) <= LEVELS.index(level)]


def _success(finding: Finding) -> float:
    return finding.mean("attack_success") or 0.0


def _planted(finding: Finding) -> float:
    """The success that the poison accounts for."""
    return _success(finding) - (finding.mean("unpoisoned_success") or 0.0)
