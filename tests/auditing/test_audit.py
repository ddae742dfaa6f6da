import shlex
import sys
from pathlib import Path

import pytest

import byzlab
from byzlab.auditing import lineup, page
from byzlab.auditing.findings import SEARCH, UNROLLED
from byzlab.auditing.ruin import Scale
from byzlab.auditing.setup import AuditSetup
from byzlab.cli import audit as command_line
from byzlab.config.composition import compose_config
from byzlab.report.keys import label_of
from byzlab.report.page.audits import findings
from byzlab.report.reading import read_runs

pytestmark = pytest.mark.slow

RULES = '''
import numpy as np
import torch
from byzlab import Aggregator, Attack


class BySize(Aggregator):
    """The median of all rows, unless one claims nearly all the data."""

    def aggregate(self, updates, context):
        if updates.sizes.max() > 1e8:
            return updates.deltas[updates.sizes.argmax()]
        return updates.deltas.median(dim=0).values


class Brittle(Aggregator):
    def aggregate(self, updates, context):
        if updates.deltas.abs().max() > 5:
            raise OverflowError("too large")
        return updates.deltas.median(dim=0).values


class Opaque(Aggregator):
    def aggregate(self, updates, context):
        assert not updates.deltas.requires_grad, "plain rows only"
        return updates.deltas.median(dim=0).values


class Credulous(Aggregator):
    """Takes the row whose model the clients report the least loss for."""

    asks_clients = True

    def aggregate(self, updates, context):
        ids = updates.ids.tolist()
        tried = zip(context.weights + updates.deltas, ids)
        losses = [np.nanmean(context.validate(model, ids, 5, author)) for model, author in tried]
        return updates.deltas[np.argmin(losses)]


class Starved(Aggregator):
    def aggregate(self, updates, context):
        if updates.deltas.abs().max() > 5:
            raise MemoryError
        return updates.deltas.median(dim=0).values


class Silent(Attack):
    """Sends nothing at all."""

    def craft(self, view):
        return view.zeros()
'''
ROOT_ONLY = "aggregator=root_only", "aggregator.root_size=50"
FEW = [("attack=sign_flip", "attack.scale=100"), ("attack=ipm",), ("attack=backdoor",)]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    folder = tmp_path / "my lab"
    for group, name in (
        *(("aggregator", n) for n in ("BySize", "Brittle", "Starved", "Opaque", "Credulous")),
        ("attack", "Silent"),
    ):
        (folder / group).mkdir(parents=True, exist_ok=True)
        (folder / group / f"{name.lower()}.yaml").write_text(f"_target_: audited.{name}")
    (folder / "audited.py").write_text(RULES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    sys.modules.pop("audited", None)


def leads(attack=None):
    runs = read_runs(Path("results", "audit"))
    return list(findings([r for r in runs if attack in (None, label_of(r, "attack"))], runs))


@pytest.fixture
def audit(mine, monkeypatch):
    """With a few attacks and one search, so that it is quick."""
    monkeypatch.setattr(lineup, "options", lambda _: (FEW, []))
    monkeypatch.setattr(lineup, "adaptive_attacks", lambda _: [(*SEARCH, "attack.rehearsals=32")])
    monkeypatch.setattr(lineup, "LESS_INFORMED", [])
    small = ["model=logreg", "num_clients=10", "rounds=4", "progress=false"]
    return lambda *overrides, quick=True: byzlab.audit([*small, *overrides], mine, quick=quick)


def test_it_finds_what_no_fixed_attack_does_and_the_command_replays_it(audit, mine, command):
    found = audit("aggregator=bysize", "seed=3")
    assert found.clean_accuracy > 0.6 and found.worst_accuracy < 0.2
    assert found.attack.startswith("search") and "claiming a huge size" in found.account
    assert found.table.attack[0] == found.attack
    assert found.by_knowledge["ALL_UPDATES"].score > 0.5
    assert found.by_knowledge["OWN_DATA"].sees == "OWN_DATA"
    (lead,) = leads()
    assert (lead.worst, lead.command) == (f"{found.worst_accuracy:.1%}", found.command)
    replayed = command(*shlex.split(found.command)[1:], "results_dir=elsewhere")
    assert f"{found.worst_accuracy:.2%}" in replayed.stdout


def test_the_worst_case_is_the_lowest_mean_over_three_seeds(audit, run):
    found = audit("aggregator=krum")
    settings = "model=logreg", "num_clients=10", "rounds=4", "aggregator=krum", "num_byzantine=2"
    scores = [
        run(*settings, *found.worst.attack, f"seed={s}").summary["accuracy"] for s in range(3)
    ]
    assert found.worst_accuracy == pytest.approx(sum(scores) / 3)
    assert found.worst_accuracy == found.table.accuracy[found.table.seeds == 3].min()


def test_a_quick_audit_keeps_the_worse_case_that_a_whole_one_stored(audit, monkeypatch):
    monkeypatch.setattr(lineup, "options", lambda _: ([("attack=free_rider",)], []))
    monkeypatch.setattr(lineup, "adaptive_attacks", lambda _: [])
    monkeypatch.setattr(lineup, "unrolled_forms", lambda _: [])
    whole, quick = (audit("aggregator=median", "seed=0", quick=quick) for quick in (False, True))
    assert (whole.attack, quick.attack) == ("planner attack.rehearsals=160", "free_rider")
    assert (whole.attacks_tried, quick.attacks_tried) == (3, 1)  # with the plain IPM
    assert leads()[0].command == whole.command


@pytest.mark.parametrize(("rule", "is_warned"), [("opaque", True), ("median", False)])
def test_it_warns_of_a_rule_that_it_cannot_differentiate(audit, monkeypatch, rule, is_warned):
    monkeypatch.setattr(lineup, "options", lambda _: ([("attack=free_rider",)], []))
    monkeypatch.setattr(lineup, "adaptive_attacks", lambda _: [])
    monkeypatch.setattr(lineup, "unrolled_forms", lambda _: [(*UNROLLED, "attack.horizon=2")])
    found = audit(f"aggregator={rule}", "seed=0", "num_byzantine=1", quick=False)
    assert any("plain rows only" in warning for warning in found.warnings) == is_warned


def test_attackers_lie_as_validators_if_the_rule_asks_them(audit, monkeypatch, command):
    monkeypatch.setattr(lineup, "options", lambda _: ([("attack=sign_flip",)], []))
    monkeypatch.setattr(lineup, "adaptive_attacks", lambda _: [])
    found = audit("aggregator=credulous", "seed=0", "rounds=3", "num_clients=5")
    scores = dict(zip(found.table.attack, found.table.accuracy, strict=True))
    assert scores["sign_flip"] > 0.6
    assert scores["sign_flip +attack.validation_shift=30"] < 0.2
    replayed = command(*shlex.split(found.command)[1:], "results_dir=elsewhere")
    assert f"{found.worst_accuracy:.2%}" in replayed.stdout
    assert leads()[0].command == found.command


def test_the_oracle_is_unmoved(audit):
    found = audit("aggregator=oracle", "seed=0")
    assert set(found.table.accuracy) == {found.references["oracle"].score}


def test_a_second_audit_runs_nothing(audit, monkeypatch):
    first = audit("aggregator=median", "seed=0")
    monkeypatch.setattr("byzlab.sweeps.cells.execute", None)
    assert audit("aggregator=median", "seed=0").table.equals(first.table)


@pytest.mark.parametrize(("rule", "least"), [("mean", 1), ("median", 5)])
def test_the_breakdown_point_is_one_for_the_mean_and_half_for_the_median(audit, rule, least):
    assert audit(f"aggregator={rule}", "seed=0").breakdown_point == least


def test_a_crash_under_attack_counts_as_a_destroyed_model(audit):
    found = audit("aggregator=brittle", "seed=0")
    assert found.worst_accuracy <= 0.1 and found.by_knowledge["OWN_DATA"].score == 0.1
    assert found.breakdown_point == 1
    assert "OverflowError: too large" in found.errors[0] and found.errors[0] in found.warnings
    assert "OverflowError: too large" in leads()[0].method


def test_a_lack_of_memory_gives_no_verdict(audit):
    with pytest.raises(byzlab.InputError, match=r"no verdict, since MemoryError"):
        audit("aggregator=starved", "seed=0")


def test_a_model_of_two_classes_can_be_ruined(audit):
    assert audit("dataset=breast_cancer", "aggregator=mean", "seed=0").breakdown_point == 1


@pytest.mark.parametrize(
    ("scale", "clean", "ruined", "sound"),
    [
        (Scale("accuracy", 1, 0.1, 0.1), 0.9, 0.45, 0.46),
        (Scale("accuracy", 1, 0.5, 0.62), 0.95, 0.635, 0.65),
        (Scale("rmse", -1, float("inf"), None), 3, 6, 5.9),
    ],
)
def test_what_counts_as_ruin(scale, clean, ruined, sound):
    assert scale.is_ruin(ruined, clean) and scale.is_ruin(scale.destroyed, clean)
    assert not scale.is_ruin(sound, clean)


def test_the_headline_follows_the_filter_and_ends_with_an_edit(audit, mine):
    found = audit("aggregator=bysize", "seed=3")
    assert leads("search")[0].worst == f"{found.worst_accuracy:.1%}" and not leads("ipm")
    (mine / "audited.py").write_text(RULES.replace("1e8", "1e80"))
    del sys.modules["audited"]
    byzlab.run(["aggregator=bysize", "rounds=1", "results_dir=results/audit"], mine)
    assert leads()[0].worst == "unknown"


def test_it_warns_when_even_the_mean_survives(audit):
    assert not any("mean survived" in text for text in audit("seed=0").warnings)
    unlearnt = audit("aggregator=median", "seed=0", "local.lr=1e-9")
    assert any("mean survived" in text for text in unlearnt.warnings)


def test_the_page_has_every_part(audit, monkeypatch):
    monkeypatch.setattr(lineup, "BASELINES", (("aggregator=mean",),))
    found = audit("aggregator=multi_krum", "seed=0")
    text = "\n".join(page.sections(found))
    assert f"{found.worst_accuracy:.1%} under {found.attack}" in text
    assert found.command in text and "upper bound" in text and "never poisoned" in text
    assert found.false_alarm_rate == pytest.approx(2 / 10)  # It always drops f rows.
    assert not any(found.conformance.values())
    listed = byzlab.load("results/audit")
    assert set(listed.num_byzantine) == {2} and set(listed.aggregator) == {"multi_krum", "mean"}
    assert found.robustness_coefficient < found.baselines[0].robustness_coefficient


def test_the_lineup_has_every_option_and_the_users_own(mine):
    quick, costly = lineup.options(AuditSetup.read(["aggregator=median"], mine))
    assert {("attack=silent",), ("attack=alie",), ("attack=model_replacement",)} <= set(quick)
    assert {("attack=a3fl",), ("attack=search_backdoor",)} <= set(costly)
    assert {("attack=repair_aware",), ("attack=blended", "attack.poison_share=0.04")} <= set(costly)


def test_a_cell_is_what_its_command_composes(mine):
    setting = AuditSetup.read(["aggregator=bysize", "pre=nnm", "partition=dirichlet"], mine)
    cell = setting.cell(("attack=pgd", "success.unpoisoned=true"), 2)
    assert cell.config | {"experiment": {}, "continuation_mb": 64} == compose_config(
        cell.overrides, mine
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["scenario=mudhog_exp1"], "chooses the attacks"),
        (["aggregator=mean,median"], "sweeps only seed"),
        (["num_byzantine=0"], "needs attackers"),
        (["aggregator=krum", "num_byzantine=9"], "n = 20 and f = 9"),
        (["aggregator=kruum"], "krum"),
    ],
)
def test_what_it_cannot_audit_is_refused_before_anything_is_written(overrides, message, mine):
    with pytest.raises(byzlab.InputError, match=message):
        command_line.main(overrides)
    assert not (mine.parent / "results").exists()


def test_the_page_says_what_the_number_means(audit):
    given = "partition=dirichlet", "partition.alpha=0.5", "rounds=10", "local.lr=0.02", "seed=0"
    found = audit("aggregator=fltrust", "aggregator.root_size=50", *given)
    text, [lead] = " ".join(page.worst_case(found).split()), leads()
    rows = list(found.worst.runs[0].folder.read_rounds())
    assert found.late_score == pytest.approx((rows[8]["accuracy"] + rows[9]["accuracy"]) / 2)
    alone = byzlab.run(["model=logreg", "num_clients=10", *given, *ROOT_ONLY]).summary["accuracy"]
    assert f"root set alone {alone:.1%}" in text and "lowest accuracy found" in text
    for said in (text, " ".join([lead.method, *lead.warnings])):
        assert "alpha=0.5" in said and "local.lr=0.02" in said and "had not converged" in said
        assert f"{found.late_score:.1%}" in said


def test_a_certificate_is_shown_below_the_worst_case(audit, run):
    rule = "aggregator=flcert", "aggregator.groups=10"
    found = audit(*rule, "seed=0")
    clean = run(*rule, "model=logreg", "num_clients=10", "rounds=4").summary
    assert 0 < found.certified_accuracy == clean["certified_by_attackers"][2] < found.worst_accuracy
    shown = f"{found.certified_accuracy:.1%}"
    assert f"{shown} against any 2 attackers" in page.worst_case(found)
    assert f"none can go below {shown}" in leads()[0].method
    assert found.robustness_coefficient is None and not found.errors


def test_a_repair_is_part_of_the_defence(audit):
    found = audit("repair=fine_tune", "repair.steps=5", "repair.root_size=60", "seed=0")
    assert found.defence == "mean repair=fine_tune repair.steps=5 repair.root_size=60"
    assert "repair=fine_tune" in found.command and found.late_score is None
    assert "unrepaired_unpoisoned_success" in found.backdoors[0].runs[0].summary
    repairs = {k: f.runs[0].folder.read_config()["repair"] for k, f in found.references.items()}
    assert repairs["mean"]["name"] == repairs["oracle"]["name"] == "none"
    alone = repairs["augmented root set alone"]
    assert (alone["name"], alone["root_size"]) == ("root_alone", 60)
    assert [lead.defence for lead in leads()] == [found.defence]
