import csv
import io
import shutil
import subprocess
from itertools import product

import pytest
from rich.console import Console

from byzlab.report import table
from byzlab.report.formats import show
from byzlab.store.caveats import CAVEATS

NASTY = ["a_b&c%d$e$#", "[x]{y}", "*star", r"\input{z}~^<|>", "=SUM(A1)", "[bold]", "τ=1"]
SYMBOLS = ["Δ ≥ 2 Λ", "\N{SCRIPT SMALL L}₂ ≈ ∞", "\N{MINUS SIGN} clip⁴ → é", "a--b ✓"]


@pytest.fixture
def nasty(add, results):
    for name in NASTY:
        add(name, name)
    return table(results)


def test_latex_is_booktabs_with_a_paper_s_names(add, results):
    add("multi_krum", "alie", 0.5), add("multi_krum", "alie", 0.7, seed=1)
    add("my_rule", "alie", 0.1, status="diverged")
    text = table(results).to_latex()
    assert "\\toprule\nDefence & ALIE \\\\\n\\midrule\n" in text
    assert r"Multi-Krum & 60.0\,{\scriptsize$\pm$\,14.1} \\" in text
    assert r"my\_rule & 10.0\textsuperscript{$\dagger$} {\scriptsize(n=1)} \\" in text
    assert "\nOurs & " in table(results, labels={"my_rule": "Ours"}).to_latex()


def test_latex_escapes_names(nasty):
    text = nasty.to_latex()
    assert r"a\_b\&c\%d\$e\$\#" in text
    assert "\n{[}x{]}\\{y\\} &" in text
    assert r"\input" not in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(nasty, tmp_path):
    assert_compiles(nasty.to_latex(), tmp_path)


def assert_compiles(text, tmp_path):
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{text}\\end{{document}}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, input=b"")
    log = (tmp_path / "paper.log").read_text("latin-1")
    assert not any(fault in log for fault in ("Overfull", "Float too large", "Missing character"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_the_symbols_of_a_name(add, results, tmp_path):
    for name in SYMBOLS:
        add(name)
    text = table(results).to_latex()
    assert r"$\ell$\textsubscript{2}" in text and "a-{}-b" in text
    assert_compiles(text, tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_long_table_continues_on_the_next_page(add, results, tmp_path):
    for number in range(70):
        add(f"rule{number}")
    text = table(results).to_latex()
    assert (text.count("& 50.0"), text.count(r"\label"), text.count(r"\toprule")) == (70, 1, 2)
    assert_compiles(text, tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_every_mark_and_test(add, results, tmp_path):
    mishaps = {caveat.field: 1 for caveat in CAVEATS if caveat.field != "config_edited"}
    for seed, attack in product(range(3), ("none", "alie")):
        dirichlet = {"partition.name": "dirichlet", "partition.alpha": 0.1}
        for name, r2 in {"mean": 0.5, "low": -0.1, "high": 0.9}.items():
            add(name, attack, seed=seed, r2=r2, status="diverged", settings=dirichlet, **mishaps)
    text = table(results, metric="r2", against="mean", interval=True, ranks=True).to_latex()
    assert all(sign in text for sign in (r"\uparrow", r"\downarrow", r"\textbf", r"$\alpha$"))
    assert_compiles(text, tmp_path)


def test_csv_defuses_formulas_and_leaves_numbers(add, results):
    add("=SUM(A1)", accuracy=0.123456, settings={"attack.z": -1.5})
    (row,) = csv.DictReader(io.StringIO(table(results, "aggregator", "attack.z").to_csv()))
    assert (row["aggregator"], row["attack.z"], row["deviation"]) == ("'=SUM(A1)", "-1.5", "")
    assert float(row["mean"]) == pytest.approx(12.3456)


def test_markdown_and_the_terminal_keep_names_as_text(nasty):
    assert r"| \\input{z}\~^\<\|\> |" in nasty.to_markdown()
    assert all(str(nasty).count(name) == 2 for name in NASTY)


def test_a_narrow_terminal_gets_every_column_whole(nasty):
    screen = io.StringIO()
    console = Console(file=screen, width=50, height=25, force_terminal=True, color_system=None)
    show(nasty.sheet(paper=False), console)
    grid = [line for line in screen.getvalue().splitlines() if line.startswith(" ")]
    assert max(map(len, grid)) <= 50
    assert "".join(grid).count("missing") == len(NASTY) * (len(NASTY) - 1)
