"""A user's measure is one file and one YAML."""

import json
import sys

import pytest

import byzlab
from byzlab.report.tables import table

MEASURE = """
import byzlab

class Steps(byzlab.Measure):
    metric_info = {"rows_seen": byzlab.MetricInfo(higher_is_better=False)}

    def __init__(self, field="rows_seen"):
        self.field = field

    def after_round(self, report):
        self.state["rows"] = self.state.get("rows", 0) + len(report.updates)
        return {self.field: self.state["rows"]}

    def evaluate(self):
        return {"parameters": self.run.server.model.weights.numel()}

    def summarise(self, rows):
        return {self.field: max(row[self.field] for row in rows)}
"""
SMALL = ["model=logreg", "num_clients=5", "rounds=3", "measure=steps"]


@pytest.fixture(autouse=True)
def _saved(lab):
    (lab / "my_measure.py").write_text(MEASURE)
    (lab / "measure").mkdir()
    (lab / "measure" / "steps.yaml").write_text(
        "# @package measure.steps\n_target_: my_measure.Steps\n"
    )


def test_its_fields_reach_the_log_the_summary_and_a_table(run, lab):
    result = run(*SMALL, config_dir=lab)
    rows = map(json.loads, (result.path / "rounds.jsonl").read_text().splitlines())
    assert [row["rows_seen"] for row in rows] == [5, 10, 15]
    assert (result.summary["rows_seen"], result.summary["parameters"]) == (15, 64 * 10 + 10)
    run(*SMALL, "per_round=2", config_dir=lab)
    found = table(result.path.parent, rows="per_round", metric="rows_seen")
    assert sorted(found.to_frame()["mean"]) == [6, 15]


def test_a_field_of_the_rounds_alone_is_pointed_to(run, lab):
    (lab / "my_measure.py").write_text(MEASURE.partition("    def summarise")[0])
    folder = run(*SMALL, config_dir=lab).path.parent
    with pytest.raises(byzlab.InputError, match="rows_seen@last1"):
        table(folder, metric="rows_seen")
    assert table(folder, metric="rows_seen@last1").to_frame()["mean"].tolist() == [15]


def test_its_state_survives_a_resume_and_a_fork(resumes, lab):
    resumes(*SMALL, after=1, config_dir=lab)


def test_an_edit_gives_a_new_run(run, lab):
    first = run(*SMALL, config_dir=lab)
    (lab / "my_measure.py").write_text(MEASURE.replace("len(report.updates)", "1"))
    del sys.modules["my_measure"]
    assert run(*SMALL, config_dir=lab).path != first.path


def test_it_cannot_replace_a_standard_field(run, lab):
    with pytest.raises(byzlab.InputError, match="Steps gives `bytes_read`"):
        run(*SMALL, "+measure.steps.field=bytes_read", config_dir=lab)


def test_a_file_without_its_package_line_is_refused(run, lab):
    (lab / "measure" / "steps.yaml").write_text("_target_: my_measure.Steps\n")
    with pytest.raises(byzlab.InputError, match=r"# @package measure\.NAME"):
        run(*SMALL, config_dir=lab)
