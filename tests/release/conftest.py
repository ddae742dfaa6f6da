import json
from dataclasses import replace
from pathlib import Path
from statistics import median

import pytest

RELEASE = Path(__file__).parent / "b3707c3"


def assert_holds(found, expected, path):
    """Every recorded field is there, and equal to rounding. New fields may stand beside them."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"format_version"}:
            assert key in found, f"{path} lacks {key}"
            assert_holds(found[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{path}[{at}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-6), path
    else:
        assert found == expected, path


def with_corrected_precision(row):
    """The release gave 0 where nobody attacked, and precision is undefined there."""
    is_quiet = row.get("detection_precision") == 0 and row["detection_recall"] is None
    return row | {"detection_precision": None} if is_quiet else row


@pytest.fixture(scope="session")
def recorded():
    entries = map(json.loads, (RELEASE / "runs.jsonl").read_text().splitlines())
    return {entry["name"]: entry for entry in entries}


@pytest.fixture
def root_of_the_release(monkeypatch):
    """FLTrust's root took the clients' epochs on its own few samples, which was a fault."""

    def with_default_work(plan, instructions, _):
        rate = median(instruction.lr for instruction in instructions.values())
        return replace(plan.default_instruction, lr=rate)

    monkeypatch.setattr("byzlab.server.root_instruction", with_default_work)


@pytest.fixture
def assert_as_recorded(recorded, root_of_the_release):
    from tests.release.record import outcome

    def assert_as_recorded(folder, name):
        expected = {part: recorded[name][part] for part in ("rounds", "summary", "model")}
        expected["rounds"] = list(map(with_corrected_precision, expected["rounds"]))
        assert_holds(outcome(folder), expected, name)

    return assert_as_recorded
