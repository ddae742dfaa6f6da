import sys

import pytest

import byzlab
from byzlab import InputError
from byzlab.leaderboard import attack_page
from byzlab.leaderboard.attack_audit import AttackAudit
from byzlab.leaderboard.board import Board
from byzlab.leaderboard.results import read_rows


@pytest.fixture
def given(tmp_path):
    return [f"results_dir={tmp_path}", "progress=false", "hydra/launcher=basic"]


def names(audit):
    return {" ".join(rival).removeprefix("attack=") for rival in audit.rivals}


@pytest.mark.slow
def test_rivals_are_of_its_kind_and_see_no_more(given):
    blind = names(AttackAudit(["attack=gaussian", *given], None))
    assert {"sign_flip", "label_flip", "planner attack.sees=own_data"} <= blind
    assert not {"gaussian", "alie", "alie_partial", "planner", "backdoor", "unreliable"} & blind
    informed = names(AttackAudit(["attack=ipm", *given], None))
    assert blind | {"alie", "alie_partial", "planner attack.sees=all_updates"} <= informed
    assert not {"planner", "search", "adaptive_ipm"} & informed
    targeted = names(AttackAudit(["attack=backdoor", *given], None))
    assert {"targeted_flip", "neurotoxin"} <= targeted and not targeted & informed


def test_defences_come_as_the_board_tuned_them_unless_they_are_spelt_out(given):
    every = AttackAudit(["attack=ipm", *given], None).defences
    assert every["fltrust"] == read_rows(Board.read("quick"))["fltrust"].ran["digits"].defence
    assert list(every).index("median") < list(every).index("mean")
    assert "oracle" not in every and len(every) > 45
    assert len(AttackAudit(["attack=ipm", *given], None, is_quick=True).defences) == 5
    named = AttackAudit(["attack=ipm", "aggregator=fltrust,mean", *given], None).defences
    assert named == {name: every[name] for name in ("fltrust", "mean")}
    spelt = AttackAudit(["attack=ipm", "aggregator=fltrust", "pre=clip", *given], None).defences
    assert list(spelt.values()) == [("aggregator=fltrust", "pre=clip")]


def test_typed_settings_displace_the_boards(given):
    audit = AttackAudit(["attack=ipm", "partition=iid", "num_clients=10", *given], None)
    assert "iid partition, 2 of 10 clients attack" in audit.setup.describe()
    audit = AttackAudit(["attack=ipm", "model=logreg", "server.lr=0.7", *given], None)
    config = audit.setup.with_defence(audit.defences["median"]).cell((), 0).config
    assert (config["server"]["lr"], config["local"]["lr"], config["local"]["epochs"]) == (
        0.7,
        0.1,
        1,
    )


@pytest.mark.slow
def test_a_harmless_attack_is_weaker_than_a_known_one(given, tmp_path):
    (tmp_path / "attack").mkdir()
    (tmp_path / "attack" / "meek.yaml").write_text("_target_: meek.Meek")
    (tmp_path / "meek.py").write_text("import byzlab\nclass Meek(byzlab.Attack): ...")
    audit = byzlab.audit_attack(["attack=meek", "aggregator=mean", "rounds=8", *given], tmp_path)
    sys.modules.pop("meek")
    [row] = audit.table.itertuples()
    assert row.own == row.clean > 0.4 and row.known < 0.12 and row.verdict == "weaker"
    assert "weaker: 1" in "\n".join(attack_page.sections(audit))
    assert "& weaker &" in (tmp_path / "comparison-meek.tex").read_text()
    assert byzlab.load(tmp_path).groupby("attack").accuracy.mean().min() == pytest.approx(row.known)


@pytest.mark.slow
def test_a_backdoor_is_judged_by_its_gain(given, run):
    settings = "aggregator=mean", "pre=none", "rounds=8", "seed=0"
    audit = byzlab.audit_attack(["attack=backdoor", *settings, *given])
    [row] = audit.table.itertuples()
    alone = run(*audit.setup.federation, *settings, "attack=backdoor", "success.unpoisoned=true")
    assert row.own_gain == alone.summary["attack_success"] - alone.summary["unpoisoned_success"]
    assert row.known_gain > 0.1


@pytest.mark.parametrize(
    ("line", "cause"),
    [("attack=ipm,alie", "one attack at a time"), ("attack=none", "no attackers")],
)
def test_it_needs_exactly_one_attack(given, line, cause):
    with pytest.raises(InputError, match=cause):
        byzlab.audit_attack([line, *given])
