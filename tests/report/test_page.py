"""report.html, in Chromium and in Firefox."""

import csv
import io
import json
import random
import shutil

import pytest

from byzlab.report import table
from byzlab.report.page import runs as page_runs
from tests.report.browsing import Page, start
from tests.report.conftest import named
from tests.report.test_formats import assert_compiles

pytestmark = pytest.mark.slow

NASTY = "</script><img src=x onerror=alert(1)><b>&amp;"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with start(request.param) as opened:
        yield opened


@pytest.fixture
def open_page(browser, report, results):
    pages = []

    def open_page(*arguments, **options):
        report(*arguments)
        pages.append(Page(browser, results / "report" / "report.html", **options))
        return pages[-1]

    yield open_page
    assert [fault for page in pages[-1:] for fault in page.faults()] == []


@pytest.fixture
def sweep(add):
    """Client 0 attacks and is excluded. Each defence logs a score by row, and one by id."""
    for name, accuracy in {"krum": 0.8, "mean": 0.1, "median": 0.7}.items():
        for seed, attack in [(0, "none"), (1, "none"), (0, "alie"), (1, "alie")]:
            final = 0.9 if attack == "none" else accuracy
            common = {"selected": [0, 1, 2], "attackers": [0], "excluded": [0]}
            common |= {"weights": {"0": 0, "1": 0.25, "2": 0.75}}
            common |= {"defence": {"losses": [9.5, 1.5, 2.5], "trust": {"2": 7}, "ids": [0, 1, 2]}}
            common |= {"norms": {c: {"last": 1, "short": 2, "long": 3 + int(c)} for c in "012"}}
            rows = [{"round": r, "accuracy": final / (3 - r), **common} for r in (1, 2)]
            add(
                *(name, attack, final, seed),
                **{"rows": rows, "roles": {"0": "alie"}, "byzantine": [0], "loss": 1 - final},
                settings={"num_clients": 3},
                rounds_skipped=int(seed == 1 and name == "mean" and attack == "alie"),
            )


def test_the_table_sorts_filters_and_copies_what_is_on_show(sweep, open_page, results):
    page, whole = open_page(), table(results)
    assert page.grid()[:2] == [
        ["aggregator", "none", "alie", "worst case"],
        ["mean", "90.0 ± 0.0", "10.0 ± 0.0ᵃ", "10.0 ± 0.0ᵃ"],
    ]
    assert page.copied("Copy LaTeX") == whole.to_latex("accuracy")
    assert page.copied("Copy CSV") == whole.to_csv()

    page.browser.find_element("xpath", "//th/button[.='alie']").click()
    page.browser.find_element("xpath", "//summary[.='aggregator']").click()
    page.browser.find_element("xpath", "//label[.=' median']").click()
    page.press("ESCAPE")
    assert [row[0] for row in page.grid()[1:]] == ["krum", "mean"]
    lines = csv.DictReader(io.StringIO(page.copied("Copy CSV")))
    assert [line["aggregator"] for line in lines] == ["krum"] * 3 + ["mean"] * 3
    assert page.copied("Copy LaTeX") == whole.to_latex("accuracy")

    page.click("Test loss")
    assert [row[2] for row in page.grid()[1:]] == ["0.200 ± 0.000", "0.900 ± 0.000ᵃ"]


def test_headings_of_two_levels_copy_as_the_command_writes_them(sweep, open_page, results):
    page = open_page("--rows", "seed", "--cols", "aggregator", "attack")
    assert page.copied("Copy LaTeX") == (results / "report" / "accuracy.tex").read_text()


def test_the_keyboard_reaches_a_cells_runs_and_their_clients(sweep, open_page):
    page = open_page()
    page.press(*["TAB"] * 6, "ARROW_DOWN", "ARROW_RIGHT", "ENTER")
    assert page.text("#cell h2") == "mean · alie: 10.0 ± 0.0ᵃ"
    assert "seed 1: 1 of 2 rounds were skipped" in page.text("#cell")
    assert "attack=alie" in page.text("#cell dd") and "seed" not in page.text("#cell dd")
    curves = page.value("$('#cell .plots > div').data")
    assert [(c["name"], c["y"]) for c in curves] == [("seed 0", [5, 10]), ("seed 1", [5, 10])]
    assert "run007" in page.text("#run") and "byzlab attack=alie" in page.text("#run")

    (verdicts,) = page.value("$('#clients').data")
    assert verdicts["y"] == ["1", "2", "▲ 0"] and "Attacker, excluded" in verdicts["text"][2][0]
    assert page.value("$$('#layer option').map(o => o.text)") == [
        "verdict",
        "weight",
        "logged: losses",
        "logged: trust",
    ]
    for layer, first_round in {
        "weight": [0.25, 0.75, 0],
        "logged: losses": [1.5, 2.5, 9.5],
    }.items():
        page.click(layer)
        page.value(f"$('#clients').ariaLabel.startsWith('{layer}')")
        assert [row[0] for row in page.value("$('#clients').data")[0]["z"]] == first_round
    assert [line["y"][0] for line in page.value("$('#norms').children[2].data")] == [4, 5, 3]
    page.press("ESCAPE")
    assert page.value("document.activeElement.innerText") == "10.0 ± 0.0ᵃ"


def test_names_stay_text(add, open_page):
    row = {"round": 1, "accuracy": 0.5, "selected": [0], "attackers": [0], "excluded": []}
    row["defence"] = {NASTY: {"0": 1.5}}
    add(NASTY, NASTY, rows=[row], roles={"0": NASTY}, settings={"experiment.name": "audit"})
    page = open_page()
    assert page.grid() == [["aggregator", NASTY], [NASTY, "50.0"]]
    page.browser.find_element("css selector", "#table td button").click()
    assert page.value("document.querySelectorAll('.annotation-text')[1]?.textContent") == NASTY
    assert NASTY in page.text(".finding") and NASTY in page.value("$('#layer').textContent")
    assert page.value("!$('img, b')")


def test_an_audit_leads_with_its_worst_case(add, open_page):
    for name, alpha, attack, accuracy in [
        *(("mine", 1, "none", 0.9), ("mine", 1, "ipm", 0.8), ("mine", 1, "alie", 0.7)),
        *(("mine", 0.1, "none", 0.6), ("mine", 0.1, "ipm", 0.3), ("mean", 1, "ipm", 0.1)),
    ]:
        add(name, attack, accuracy, settings={"experiment.name": "audit", "partition.alpha": alpha})
    page = open_page()
    assert page.value("document.querySelectorAll('.finding').length") == 1
    finding = page.text("main section")
    assert finding.startswith("Worst case of mine: 30.0")
    assert "under ipm, partition.alpha=0.1, against 60.0 without an attack" in finding
    assert "5 set-ups: 2 attacks" in finding and "aggregator=mine attack=ipm" in finding


def test_past_the_budget_later_seeds_lose_their_clients_first(add, open_page, monkeypatch, results):
    draw = random.Random(0).random
    for name, seed in [("a", 0), ("a", 1), ("a", 2), ("b", 0)]:
        row = {"accuracy": 0.5, "selected": [*range(10)], "attackers": [], "excluded": []}
        rows = [{"round": r, "weights": {c: draw() for c in range(10)}, **row} for r in range(900)]
        add(name, seed=seed, rows=rows, roles={})
    monkeypatch.setattr(page_runs, "CLIENT_BYTES", 10_000)  # Each takes about 8,000.
    page = open_page()
    page.browser.find_element("css selector", "#table tbody tr:last-child button").click()
    assert "Each column merges 3 rounds" in page.text("#run")
    page.browser.find_element("css selector", "#table tbody button").click()
    page.value("$('#cell').innerText.includes('seed 2')")
    page.browser.find_element("xpath", "//button[.='seed 1']").click()
    page.value("$('#run').innerText.includes('left out to keep this file small')")


def test_a_cases_name_is_text_in_the_table_its_filter_and_its_copies(add, open_page):
    for place, name in enumerate(["=1+1", NASTY]):
        add("mine", settings={"aggregator.k": place} | named(name, place, ["aggregator.k"]))
    page = open_page()
    assert page.stubs() == ["=1+1", NASTY] and page.value("!$('img, b')")
    page.browser.find_element("xpath", "//summary[.='aggregator']").click()
    page.browser.find_element("xpath", f"//label[.=' {NASTY}']").click()
    page.reload()
    (line,) = csv.DictReader(io.StringIO(page.copied("Copy CSV")))
    assert line["case"] == "'=1+1"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_copied_latex_compiles(add, open_page, tmp_path):
    for place, name in enumerate([r"w/o 5% & $x_1$ \\input{a}", "[Δ ≥ τ₂]"]):
        add("mine", settings={"aggregator.k": place} | named(name, place, ["aggregator.k"]))
    add("bulyan", status="failed", illegal=True, error="needs n >= 4f + 3 #clients")
    assert_compiles(open_page().copied("Copy LaTeX"), tmp_path)


def test_merged_rounds_show_an_attack_that_is_on_in_every_third(add, open_page):
    def row(number):
        is_on = number % 3 == 2
        norms = {c: {"last": 50 if is_on and c == "0" else 1} for c in "012"}
        judged = {"selected": [0, 1, 2], "attackers": [0] * is_on, "excluded": [], "norms": norms}
        return {"round": number, "accuracy": 0.2 if is_on else 0.9, **judged}

    add(rows=list(map(row, range(1, 2701))), roles={"0": "alie"}, settings={"num_clients": 3})
    (page := open_page()).open_cell()
    (curve,) = page.value("$('#cell .plots > div').data")
    assert len(curve["y"]) <= 1000 and curve["y"].count(20) >= 300 and curve["x"][-1] == 2700
    hints = page.value("$('#clients').data")[0]["text"][2]
    assert len(hints) == 300 and "rounds 10\N{EN DASH}18" in hints[1]
    assert all("Honest, kept: 6<br>Attacker, kept: 3" in hint for hint in hints)
    assert set(page.value("$('#norms').children[0].data")[2]["y"]) == {50}


def test_a_diverged_curve_falls_to_chance_and_is_marked(add, open_page):
    rows = [{"round": 1, "accuracy": 0.9, "loss": 0.3}, {"round": 2}, {"round": 3}]
    add(accuracy=0.1, status="diverged", rows=rows)
    (page := open_page()).open_cell()
    line, cross = page.value("$('#cell .plots > div').data")
    assert (line["y"], cross["x"], cross["marker"]["symbol"]) == ([90, 10], [3], "x")
    loss = page.value("$('#cell .plots').children[1].layout")
    assert (loss["annotations"][0]["text"], loss["annotations"][0]["x"]) == ("✕", 3)
    assert "seed 0: diverged in round 3" in page.text("#cell")


def test_an_illegal_cell_says_why_and_has_not_failed(add, open_page):
    add("bulyan", status="failed", illegal=True, error="needs 11 clients"), add("krum")
    (page := open_page()).open_cell()
    assert "does not apply: needs 11 clients" in page.text("#below")
    assert "does not apply to 1" in page.text("header") and "failed" not in page.text("main")


@pytest.fixture
def regression(add):
    about = {"headline": "rmse", "higher_is_better": False, "metric_info": {"own": [True, False]}}
    for name, rmse in {"a": 3.0, "b": 1.0, "d": 2.0}.items():
        rows = [{"round": r, "rmse": rmse / r} for r in (1, 2)]
        add(name, rmse=rmse, mae=rmse / 2, r2=1 - rmse, own=rmse, rows=rows, **about)
    add("c", rmse=None, status="diverged", **about), add("a0", status="failed")


def test_the_first_sort_puts_the_best_first_under_every_metric(regression, open_page):
    (page := open_page()).sort("none")
    assert page.stubs() == ["b", "d", "a", "c", "a0"]
    assert page.value("$('[aria-sort]').ariaSort") == "ascending"
    for title, best in {"Test MAE": "0.500", "Own": "3.00", "Test R²": "0"}.items():
        page.click(title)
        assert page.grid()[1][1] == best
    page.sort("none")
    assert page.stubs() == ["c", "a", "d", "b", "a0"]


def test_escape_returns_to_the_cell_after_a_sort(sweep, open_page):
    (page := open_page()).open_cell(0, 1)
    page.sort("alie")
    page.press("ESCAPE")
    assert page.value("document.activeElement.innerText") == "10.0 ± 0.0ᵃ"


def test_a_reload_keeps_what_was_chosen(regression, open_page):
    page = open_page("--log", "x")
    page.click("Test MAE"), page.sort("none"), page.open_cell()
    page.browser.find_element("xpath", "//label[.=' Log y']").click()
    page.browser.find_element("xpath", "//summary[.='aggregator']").click()
    page.browser.find_element("xpath", "//label[.=' d']").click()
    page.reload()
    assert page.grid()[1:3] == [["b", "0.500"], ["a", "1.50"]]
    layout = page.value("$('#cell .plots > div')?.layout")
    assert (layout["xaxis"]["type"], layout["yaxis"]["type"]) == ("log", "log")


def test_an_address_for_another_report_shows_the_whole_table(sweep, open_page):
    page = open_page(fragment="#table=x&metric=%&hide=y&sort=z&cell=w")
    assert page.stubs() == ["mean", "krum", "median"]


def test_a_phone_shows_the_numbers_beside_a_long_label_and_whole_legends(add, open_page):
    row = {"round": 1, "accuracy": 0.5, "selected": [0, 1, 2, 3], "attackers": [0, 1]}
    add("very_long_" * 9, rows=[row | {"excluded": [1, 2]}], roles={}), add("b")
    (page := open_page(width=360)).open_cell(row=1)
    page.value("$('#clients').data")
    page.browser.execute_script("document.querySelector('summary').click()")
    right = "$$('#table td, .choices, .legend > *').map(e => e.getBoundingClientRect().right)"
    assert max(page.value(right)) <= 360
    assert page.value("document.documentElement.scrollWidth") <= 360
    entries = page.value("$$('#run .legend > *').map(e => [e.innerText, e.offsetHeight])")
    assert len(entries) == 5 and max(height for _, height in entries) < 25


def test_an_audits_numbers_fit_the_screen_and_its_command_is_copied(add, open_page, results):
    first = add("mine")
    for key in ("size_factor", "loss_factor", "horizon", "rehearsals", "against", "scale", "sees"):
        add("mine", f"by_{key}", settings={f"attack.{key}": 1})
        add("mine", f"by_{key}", settings={f"attack.{key}": 1e6})
    first.rename(results / "first-0")
    record = {"format_version": 1, "defence": "mine", "metric": "accuracy", "attack": "by_sees"}
    record |= {"clean": 0.5, "worst": 0.5, "account": "", "attacks_tried": 14, "seeds": [0]}
    (results / "audit-first.json").write_text(json.dumps(record | {"command": "byzlab 'a=<b>'"}))
    page = open_page("--cols", "aggregator", width=1200)
    assert page.grid()[0] == ["attack", "mine"]
    assert page.value("$('#table td').getBoundingClientRect().right") < 700
    assert page.value("$$('#results .scroll').map(e => e.scrollWidth - e.clientWidth)") == [0]
    assert page.copied("Copy command") == "byzlab 'a=<b>'"
