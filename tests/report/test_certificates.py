import numpy as np
import pytest
from matplotlib.figure import Figure

from byzlab.report import figures


@pytest.fixture(autouse=True)
def _runs(add):
    curves = {3: [[0.9, 0.5, 0, 0, 0], [0.7, 0.3, 0, 0, 0]], 5: [[0.6, 0.4, 0.2, 0, 0]] * 2}
    for groups, by_seed in curves.items():
        for seed, curve in enumerate(by_seed):
            own = {"seed": seed, "settings": {"aggregator.groups": groups}}
            add("flcert", certified_by_attackers=curve, **own)
            add("flcert", "ipm", certified_by_attackers=[0.1, 0, 0, 0, 0], **own)
    add("median")


def test_a_report_adds_the_table_and_figure_of_the_runs_with_no_attack(report, results):
    report("--no-html", figures=["certificate"])
    rows = (results / "report" / "certificate.md").read_text(encoding="utf-8").splitlines()
    cells = [[cell.strip(" *").split()[0] for cell in row.split("|")[1:-1]] for row in rows[-2:]]
    assert cells == [["3", "80.0", "40.0", "0.0"], ["5", "60.0", "40.0", "20.0"]]
    assert (results / "report" / "certificate.pdf").exists()


def test_each_line_ends_at_its_first_zero(results):
    few, many = figures.certificate(results, ax=Figure().subplots()).lines
    np.testing.assert_allclose(few.get_xydata(), [[0, 80], [1, 40], [2, 0]])
    np.testing.assert_allclose(many.get_xydata(), [[0, 60], [1, 40], [2, 20], [3, 0]])
