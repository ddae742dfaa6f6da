"""What release 47b30bb stored opens whole."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import byzlab
from byzlab.cli import leaderboard, report
from byzlab.report.tables import table
from tests.release.conftest import assert_holds
from tests.release.record import outcome
from tests.release.record_stored import APART, FINISHED, HALF_FINISHED

RELEASE = Path(__file__).parent / "47b30bb"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("drifting", None)


@pytest.mark.parametrize("source", ["finished", "packed.runs"])
def test_runs_give_their_table(source):
    frame = table(source, rows="aggregator").to_frame().set_index("aggregator")
    for rule in ("mean", "median"):
        stored = [EXPECTED[name]["accuracy"] for name in FINISHED if name.startswith(rule)]
        assert frame["mean"][rule] == pytest.approx(50 * sum(stored))


@pytest.mark.parametrize("name", APART)
def test_a_finished_run_is_read_as_it_was_written(name):
    result = byzlab.resume(next(Path("apart", name).iterdir()))
    assert result.reused
    assert_holds(result.summary, EXPECTED[name], name)


@pytest.mark.parametrize("name", HALF_FINISHED)
def test_a_checkpoint_goes_on_to_the_recorded_end(name):
    folder = next(Path("half_finished", name).iterdir())
    assert byzlab.resume(folder).path == folder
    for field in ("aggregation_seconds", "peak_memory_mb", "rounds_sha256"):
        EXPECTED[name]["summary"].pop(field, None)
    assert_holds(outcome(folder), EXPECTED[name], name)


def test_an_audits_record_leads_its_page():
    report.main(["audit", "--figures", "none"])
    page = re.sub(r"<[^>]+>", "", Path("audit/report/report.html").read_text("utf-8"))
    assert re.search(r"Worst case of median: 92.5%\s+Accuracy under sign_flip, against 93.6%", page)


def test_a_users_board_prints_its_rows(capsys):
    def from_the_rule_on(text, column):
        rows = (line.split("|") for line in text.splitlines() if line.startswith("|"))
        return sorted(cells[column:] for cells in rows)

    leaderboard.main(["board.yaml", "--format", "markdown"])
    assert from_the_rule_on(capsys.readouterr().out, 2) == from_the_rule_on(EXPECTED["board"], 3)
