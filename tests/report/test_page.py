"""report.html, in Chromium."""

import csv
import io
import os
import random
import shutil
import time

import pytest

from byzlab.report import table
from byzlab.report.page import runs as page_runs

pytestmark = pytest.mark.slow

NASTY = "</script><img src=x onerror=alert(1)><b>&amp;"
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1366,768"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as opened:
        yield opened


class Page:
    def __init__(self, browser):
        self.browser = browser

    def value(self, expression):
        """Wait until it is something."""
        deadline = time.monotonic() + 60
        prelude = "const $ = (css) => document.querySelector(css);"
        while not (value := self.browser.execute_script(f"{prelude} return {expression}")):
            assert time.monotonic() < deadline, (expression, self.browser.get_log("browser"))
            time.sleep(0.05)
        return value

    def text(self, css):
        return self.value(f"$('{css}')?.innerText")

    def click(self, text):
        self.browser.find_element("xpath", f"//*[normalize-space(text())='{text}']").click()

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.browser).send_keys(*(getattr(Keys, key) for key in keys)).perform()

    def grid(self):
        return self.value("[...$('#table').rows].map(r => [...r.cells].map(c => c.innerText))")

    def copied(self, button):
        self.click(button)
        return self.value("$('#copy').value")


@pytest.fixture
def open_page(browser, report, results):
    def open_page(*arguments):
        report(*arguments)
        browser.get((results / "report" / "report.html").as_uri())
        (page := Page(browser)).value("!$('#results').hidden")
        return page

    yield open_page
    assert browser.get_log("browser") == []  # no error, and no fetch that was blocked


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
    assert [row[2] for row in page.grid()[1:]] == ["0.900 ± 0.000ᵃ", "0.200 ± 0.000"]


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
    assert page.text("#layer").splitlines() == [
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
    assert NASTY in page.text(".finding") and NASTY in page.text("#layer")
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
    assert "300 of 900 rounds are shown" in page.text("#run")
    page.browser.find_element("css selector", "#table tbody button").click()
    page.value("$('#cell').innerText.includes('seed 2')")
    page.browser.find_element("xpath", "//button[.='seed 1']").click()
    page.value("$('#run').innerText.includes('left out to keep this file small')")
