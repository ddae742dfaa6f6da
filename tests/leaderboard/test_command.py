import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import byzlab
from byzlab.cli.leaderboard import main
from byzlab.config.components import resolve
from byzlab.config.composition import compose_config
from byzlab.config.options import option_names, option_node
from byzlab.errors import InputError
from byzlab.leaderboard.board import Board, shipped_boards
from byzlab.leaderboard.contest import Recheck
from byzlab.leaderboard.entries import MOST_SETTINGS, entries_of
from byzlab.leaderboard.ranking import places
from byzlab.leaderboard.results import is_stale, read_rows
from byzlab.sweeps.cells import run_in_turn

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TINY = """
version: 1
rules: [mean, trimmed_mean, oracle, bulyan, fldetector, backdoor_indicator, fltrust]
seeds: [0, 1]
federations:
  small:
    overrides: >
      model=logreg num_clients=5 num_byzantine=1 rounds=2 eval_every=2 evaluation.validation=0.1
    chance: 0.1
tuning: {seed: 2, probes: [[flip]]}
waves: [[flip], [search]]
confirmed: 1
attacks:
  flip: attack=sign_flip attack.scale=100
  search: attack=search attack.rehearsals=24
"""
RULES = """
from byzlab import Aggregator
from byzlab.core.randomness import Keys


class Reminiscent(Aggregator):
    follows_clients = True

    def aggregate(self, updates, context):
        self.state["last"] = updates.deltas.norm(dim=1)
        return updates.deltas.median(dim=0).values


class Fitted(Aggregator):
    # It knows the keys that the board's seeds give it, and is no defence with any other.

    def aggregate(self, updates, context):
        known = (Keys(seed).branch("defence").branch("rule") for seed in range(3))
        rows = updates.deltas
        return rows.median(dim=0).values if context.keys in known else rows.mean(dim=0)


class Brittle(Aggregator):
    def __init__(self, limit):
        self.limit = limit

    def aggregate(self, updates, context):
        if updates.deltas.abs().max() > self.limit:
            raise OverflowError("too large")
        return updates.deltas.median(dim=0).values
"""


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    (folder / "tiny.yaml").write_text(TINY)
    main([str(folder / "tiny.yaml"), "--update", f"results_dir={folder / 'runs'}"])
    return folder


@pytest.fixture
def tiny(computed, tmp_path, monkeypatch):
    """A copy of the board and its rows in the working folder, beside a user's own rules."""
    for name in ("tiny.yaml", "leaderboard.json"):
        shutil.copy(computed / name, tmp_path)
    (options := tmp_path / "my lab" / "aggregator").mkdir(parents=True)
    (options.parent / "entered.py").write_text(RULES)
    (options / "reminiscent.yaml").write_text("_target_: entered.Reminiscent")
    (options / "fitted.yaml").write_text("_target_: entered.Fitted")
    (options / "brittle.yaml").write_text("_target_: entered.Brittle\nlimit: 5")
    (options / "long.yaml").write_text(
        "# @package _global_\naggregator: {_target_: entered.Reminiscent}\nserver: {lr: 2}"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Board.read("tiny.yaml")
    sys.modules.pop("entered", None)


def test_what_a_rule_is_given_and_why_some_cannot_run(tiny):
    rows = {name: row.standings["small"] for name, row in read_rows(tiny).items()}
    given = {name: rows[name].given for name in ("mean", "trimmed_mean", "fltrust", "oracle")}
    assert given == {
        "mean": [],
        "trimmed_mean": ["f"],
        "fltrust": ["root data"],
        "oracle": ["who attacks"],
    }
    assert "n = 5 and f = 1" in rows["bulyan"]
    assert "judges nobody" in rows["fldetector"]
    assert "too slow" in rows["backdoor_indicator"]


@pytest.mark.parametrize(("name", "is_ranked"), [("fitted", False), ("reminiscent", True)])
def test_a_rule_that_holds_only_on_the_boards_seeds_has_no_tier(name, is_ranked, tiny, capsys):
    main(["tiny.yaml", "--config-dir", "my lab", f"aggregator={name}"])
    printed = capsys.readouterr().out
    assert "with a fresh seed=" in printed
    assert (f"{name} is in tier" in printed) == is_ranked
    assert (f"{name} has no tier, since" in printed) != is_ranked


def test_the_command_replays_the_worst_case(tiny):
    stored = read_rows(tiny)["trimmed_mean"].ran["small"]
    _, _, *lines, seeds = shlex.split(tiny.command("small", stored.defence, stored.attack, None))
    assert seeds == "seed=0,1"
    replayed = byzlab.run([*lines, "seed=1"]).summary["accuracy"]
    assert replayed == pytest.approx(stored.worst[1], abs=1e-4)


def test_printing_a_shipped_board_needs_no_torch():
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from byzlab.cli.main import main; "
        "sys.argv[1:] = ['leaderboard', 'sites']; main(); assert 'torch' not in sys.modules"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "trimmed_mean" in ended.stdout


def test_only_the_users_rule_runs_and_it_is_ranked(tiny, capsys):
    before = Path("leaderboard.json").read_bytes()
    main(["tiny.yaml", "--config-dir", "my lab", "aggregator=reminiscent"])
    printed, logged = capsys.readouterr()
    assert "tiny: 2 runs" in logged, "a log shows progress, such as the clean runs of two seeds"
    verdict = r"reminiscent is in tier 1 of [12], among 3 rules without root data"
    assert re.fullmatch(verdict, printed.splitlines()[-1])
    assert "byzlab --config-dir 'my lab' -m aggregator=reminiscent" in printed
    assert "history" in printed
    assert {p.name.split("-")[1] for p in Path("results/leaderboard").glob("digits-*")} == {
        "reminiscent"
    }
    assert Path("leaderboard.json").read_bytes() == before


@pytest.mark.parametrize("limit", [5, 1000])  # The second fails only in the search's rehearsals.
def test_a_rule_that_raises_under_attack_is_at_chance(tiny, capsys, limit):
    main(["tiny.yaml", "-cd", "my lab", "aggregator=brittle", f"aggregator.limit={limit}"])
    printed = capsys.readouterr().out
    assert "chance‡" in printed
    assert "brittle raised OverflowError: too large" in printed
    assert re.search(r"trimmed_mean .*\n.* brittle .*\n.* R1 +fltrust", printed, re.DOTALL)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("aggregator=median rounds=100", "threat model is fixed.*rounds=100"),
        ("aggregator=median local.momentum=0.5", "threat model is fixed"),
        ("aggregator=median attack=none", "threat model is fixed"),
        ("aggregator=long -cd 'my lab'", "this option sets server"),
        ("aggregator=median,krum", "one rule at a time"),
        ("aggregator=centered_clipping aggregator.tau=1,2,3,4", "3 settings at most"),
        ("aggregator=medain", "did you mean 'median'"),
        ("aggregator=bulyan", "can't run on tiny: Bulyan needs"),
        ("aggregator=mean pre=nnm --update", "only the board's own rules"),
        ("aggregator=meen --update", "unknown rule of tiny .meen.; did you mean .mean."),
        ("data_dir=x", "no effect"),
        ("quick", "name one board"),
    ],
)
def test_refusals(tiny, words, message):
    with pytest.raises(InputError, match=message):
        main(["tiny.yaml", *shlex.split(words)])


def test_a_check_on_a_cluster_runs_in_the_shared_folder(tiny, monkeypatch, capsys):
    folders = set()

    def launch(events, hydra):
        print("a launcher's news")
        folders.update(Path(cell.config["results_dir"]) for cell in events.cells.values())
        run_in_turn(events)

    monkeypatch.setattr("byzlab.sweeps.launching.launch", launch)
    main(["tiny.yaml", "--check", "aggregator=oracle", "hydra/launcher=slurm"])
    [folder] = folders
    assert folder.parent == Path.cwd() and not folder.exists()
    assert "news" not in capsys.readouterr().out


def test_a_check_notices_a_wrong_number(tiny, capsys):
    main(["tiny.yaml", "--check", "aggregator=oracle"])
    assert capsys.readouterr().out.count("agrees") == 2
    stored = json.loads(Path("leaderboard.json").read_text())
    stored["tiny"]["rows"]["oracle"]["standings"]["small"]["worst"] = [0.99, 0.99]
    Path("leaderboard.json").write_text(json.dumps(stored))
    with pytest.raises(SystemExit, match="1"):
        main(["tiny.yaml", "--check", "aggregator=oracle"])
    assert "DIFFERS oracle on small under flip: 99.0% stored" in capsys.readouterr().out


def test_seeds_that_lie_far_apart_excuse_five_points_at_most():
    stored = [0.2, 0.8]
    assert Recheck("rule", "small", "flip", stored, [0.24, 0.84]).agrees
    assert not Recheck("rule", "small", "flip", stored, [0.26, 0.86]).agrees


@pytest.mark.parametrize("typo", ["pre=nmm", "local.momentun=0.9", "local.momentum=-9"])
def test_a_mistyped_variant_is_refused(tiny, typo):
    variants = f"variants: {{other: {typo}}}, probes"
    Path("tiny.yaml").write_text(TINY.replace("probes", variants))
    with pytest.raises(InputError, match=r"nmm|momentu"):
        main(["tiny.yaml", "--update"])


def test_a_backdoor_without_its_unpoisoned_rate_is_refused(tiny):
    text = TINY.replace("chance: 0.1", "chance: 0.1\n    backdoors: [[door]]")
    Path("tiny.yaml").write_text(f"{text}  door: attack=backdoor")
    with pytest.raises(InputError, match=r"door .* needs success\.unpoisoned=true"):
        main(["tiny.yaml", "--update"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("attack=search attack.rehearsals=24", "attack=fang_trim_partial", "search .* 2 attackers"),
        ("attack.rehearsals", "attack.rehersals", "search can't run in small .* did you mean"),
        ("num_byzantine=1 ", "num_byzantine=2 ", "pair can't run in small with num_byzantine=1"),
    ],
)
def test_an_attack_that_cannot_start_is_not_held_against_the_rules(tiny, old, new, message):
    text = TINY.replace(old, new) + "  pair: attack=fang_trim_partial"
    Path("tiny.yaml").write_text(text.replace("chance: 0.1", "chance: 0.1\n    breakdown: [pair]"))
    with pytest.raises(InputError, match=message):
        main(["tiny.yaml", "--update"])
    assert not Path("results").exists()


def test_a_later_rule_is_run_and_merged_alone(tiny, capsys):
    before = read_rows(tiny)
    Path("tiny.yaml").write_text(TINY.replace("rules: [", "rules: [cge, "))
    main(["tiny.yaml"])
    assert "no result is stored for cge" in capsys.readouterr().out
    main(["tiny.yaml", "--update"])
    after = read_rows(Board.read("tiny.yaml"))
    assert after.pop("cge").ran and after == before
    assert {p.name.split("-")[1] for p in Path("results/leaderboard").glob("digits-*")} == {"cge"}


def test_results_of_another_definition_are_refused(tiny):
    Path("tiny.yaml").write_text(TINY.replace("rounds=2", "rounds=3"))
    with pytest.raises(InputError, match="another definition"):
        main(["tiny.yaml"])


def test_a_damaged_file_is_named_and_left_alone(tiny):
    Path("leaderboard.json").write_text('{"tiny": ')
    with pytest.raises(InputError, match=r"cannot read the results in leaderboard\.json"):
        main(["tiny.yaml", "--update"])
    assert Path("leaderboard.json").read_text() == '{"tiny": '


@pytest.mark.parametrize("name", shipped_boards())
def test_a_shipped_board_composes_and_is_not_stale(name):
    board = Board.read(name)
    assert not is_stale(board)
    for lines in (*board.attacks.values(), *(f.overrides for f in board.federations.values())):
        assert compose_config(lines)["aggregator"]["name"] == "mean"
    assert max(len(entry.settings) for entry in entries_of(board).values()) <= MOST_SETTINGS


@pytest.mark.parametrize("name", shipped_boards())
def test_a_shipped_board_has_every_row(name):
    board = Board.read(name)
    assert read_rows(board).keys() == entries_of(board).keys()


def test_only_a_board_with_a_graph_lists_the_rules_that_need_one():
    unlimited = (Board.read(n).model_copy(update={"rules": None}) for n in ("quick", "gossip"))
    with_server, with_graph = map(entries_of, unlimited)
    names = option_names("aggregator")
    classes = {name: resolve(option_node("aggregator", name)["_target_"]) for name in names}
    assert set(names) <= set(with_graph)
    assert set(names) - set(with_server) == {n for n in names if classes[n].needs_graph}


def test_on_a_graph_a_rule_that_uses_the_nodes_samples_is_ranked_with_the_rest():
    board = Board.read("gossip")
    found = places(board, read_rows(board), list(board.federations))
    assert not found["ubar"].has_root
    assert found["ubar"].tier > found["bridge"].tier


def test_the_manual_shows_the_stored_boards():
    script = runpy.run_path(str(ROOT / "docs" / "boards.py"))
    tables = script["page"]()
    for board in map(Board.read, shipped_boards()):
        section = tables.split(f"## `{board.name}`")[1].split("\n## ")[0]
        count = 1 if len(board.federations) == 1 else 1 + len(board.federations)
        assert all(section.count(f"| {rule} |") == count for rule in read_rows(board))
        assert section.count(board.about) == 1
        too_slow = re.findall(r"(\S+) can't run: too slow", section)
        assert section.count("too slow") == len(set(too_slow))


def test_a_board_follows_its_data(tmp_path, monkeypatch, capsys):
    def table(noise):
        drawn = np.random.default_rng(0).normal(size=(200, 2))
        rows = (f"{x:.3f},{int(x + noise * error > 0)}" for x, error in drawn)
        Path("table.csv").write_text("\n".join(["x,label", *rows]))

    monkeypatch.chdir(tmp_path)
    board = TINY.replace(
        "model=logreg", "dataset=csv dataset.path=table.csv local.lr=1 model=logreg"
    )
    board = re.sub(r"rules: .*", "rules: [median]", board).replace(", [search]", "")
    Path("own.yaml").write_text(board)
    cleans = []
    for noise in (3, 0):
        table(noise)
        if cleans:
            with pytest.raises(InputError, match="other data"):
                main(["own.yaml"])
        main(["own.yaml", "--update", "hydra/launcher=basic"])
        cleans.append(read_rows(Board.read("own.yaml"))["median"].ran["small"].clean)
    assert max(cleans[0]) < 0.8 < min(cleans[1])


def test_a_killed_worker_is_not_the_rules_fault(tiny):
    killed = """
    def aggregate(self, updates, context):
        import os
        if updates.deltas.abs().max() > 1 and not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), 9)
        return updates.deltas.median(dim=0).values
"""
    Path("my lab/unlucky.py").write_text(f"import byzlab\nclass Rule(byzlab.Aggregator):{killed}")
    Path("my lab/aggregator/unlucky.yaml").write_text("_target_: unlucky.Rule")
    Path("own.yaml").write_text(re.sub(r"rules: .*", "rules: [unlucky]", TINY))
    command = [sys.executable, ROOT / "main.py", "leaderboard", "own.yaml", "--update"]
    subprocess.run([*command, "--config-dir", "my lab"], check=True, capture_output=True)
    stored = json.loads(Path("leaderboard.json").read_text())["own"]["rows"]["unlucky"]
    assert Path("killed").exists() and "error" not in stored["standings"]["small"]
