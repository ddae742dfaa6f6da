"""A gossip run in figures, on the page and in an audit."""

import pytest
from matplotlib.figure import Figure

import byzlab
from byzlab import InputError
from byzlab.auditing import lineup, page
from byzlab.auditing.setup import AuditSetup
from byzlab.cli.report import main as report
from byzlab.report import figures
from tests.report.browsing import Page, start


@pytest.fixture
def octopus(run, small):
    return run(*small, "topology=octopus", "attack=dissensus", "topology.attackers=[5]")


def test_the_figure_has_each_nodes_accuracy_and_the_attackers(octopus):
    axes = figures.graph(octopus.path, ax=Figure().subplots())
    edges, honest, attackers = axes.collections
    scores = [100 * score for score in octopus.summary["node_accuracy"] if score is not None]
    assert honest.get_array().tolist() == scores
    assert [text.get_text() for text in axes.texts] == [f"{score:.0f}" for score in scores]
    [leaf] = attackers.get_offsets()
    ends = [end for segment in edges.get_segments() for end in segment]
    assert (len(ends), sum((end == leaf).all() for end in ends)) == (20, 1)
    with pytest.raises(InputError, match="draw its graph"):
        figures.verdicts(octopus.path)


@pytest.mark.slow
def test_the_page_draws_the_graph(octopus):
    report([str(octopus.path.parent)])
    folder = octopus.path.parent / "report"
    assert (folder / "graph.pdf").exists()
    with start("chromium") as browser:
        shown = Page(browser, folder / "report.html")
        shown.open_cell()
        assert shown.value("$('#graph')?.data?.map((trace) => trace.x.length)") == [27, 3, 7, 1]
        assert shown.faults() == []


def test_an_audit_refuses_a_seed_whose_attackers_cut_the_graph():
    with pytest.raises(InputError, match="disconnected"):
        AuditSetup.read(["topology=ring", "num_byzantine=4"], None)


@pytest.mark.slow
def test_an_audit_gives_the_worst_node_and_the_floor(small, tmp_path, monkeypatch):
    quick = [("attack=dissensus",), ("attack=gaussian", "attack.victim=weakest")]
    monkeypatch.setattr(lineup, "options", lambda _: (quick, []))
    monkeypatch.setattr(lineup, "adaptive_attacks", lambda _: [])
    given = "topology=ring", "topology.attackers=[0]", "seed=0", "hydra/launcher=basic"
    audit = byzlab.audit([*small[:4], *given, f"results_dir={tmp_path}", "progress=false"])
    tried = *audit.screened, *audit.confirmed
    lowest = min(f.runs[0].summary["worst_node_accuracy"] for f in tried)
    assert audit.worst_node.worst_node_score == lowest < audit.worst_score
    assert audit.references["no communication"].runs[0].summary["bytes_read"] == 0
    assert f"{lowest:.1%} under {audit.worst_node.name}" in page.worst_case(audit)
