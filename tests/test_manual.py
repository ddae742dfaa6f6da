"""The manual's programs run, the tutorial with two rounds, and the site builds."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import byzlab
from byzlab.cli.main import main
from byzlab.cli.subcommands import SUBCOMMANDS
from byzlab.config.options import option_names

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    request.addfinalizer(lambda: sys.modules.pop("trimmer", None))

    def follow(program, *arguments):
        if program == "pytest":
            sys.path.append(str(tmp_path / "mine"))
            tests = runpy.run_path(arguments[0])
            assert [test() for name, test in tests.items() if name.startswith("test_")]
            del sys.modules["trimmer"]
            return
        words = [str(next(tmp_path.glob(word))) if "*" in word else word for word in arguments]
        words = [",".join(word.split(",")[:2]) for word in words]
        shortened = [] if words[0] in SUBCOMMANDS else ["rounds=2"]
        monkeypatch.setattr(sys, "argv", [program, *words, *shortened])
        try:
            main()
        except SystemExit as stop:
            assert stop.code == 0, arguments

    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            Path(block.split()[1]).write_text(block)
        for line in block.splitlines() if language == "sh" else ():
            follow(*shlex.split(line))

    assert byzlab.load("first").detection_recall.tolist() == [1]
    assert "\nOurs & " in Path("paper/report/accuracy.tex").read_text()
    assert "Worst case of trimmer" in Path("audit/report/report.html").read_text(encoding="utf-8")


def scripts():
    """The Python blocks that are whole programs."""
    for page in sorted((ROOT / "docs").glob("*.md")):
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        for number, block in enumerate(blocks):
            if block.startswith(("import", "from")) and page.stem != "flower":
                yield pytest.param(block, id=f"{page.stem}-{number}")


@pytest.mark.slow
@pytest.mark.parametrize("block", list(scripts()))
def test_a_script_runs_as_it_is_written(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    byzlab.run(["attack=alie", "num_byzantine=4", "rounds=2", "results_dir=results/demo"])
    exec(block, {"__name__": __name__})


def test_every_name_in_the_manual_exists():
    text = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    names = set(re.findall(r"(?:`|::: )(byzlab(?:\.[a-z_]\w*)+\.[A-Z]\w+|byzlab\.[a-z_]+)\b", text))
    assert len(names) > 20
    for name in names:
        resolve_name(name)


def test_the_measure(tmp_path, monkeypatch, run):
    page = (ROOT / "docs" / "measures.md").read_text(encoding="utf-8")
    for text, name in re.findall(r"```\w+\n(# mine/(\S+)\n.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    given = "measure=alignment", "aggregator.weighting=uniform", "rounds=2"
    assert run(*given, config_dir=tmp_path).summary["alignment"] == pytest.approx(1)
    del sys.modules["alignment"]


@pytest.mark.slow
def test_the_site_builds_in_strict_mode(tmp_path):
    pytest.importorskip("mkdocs")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    options = (tmp_path / "options.html").read_text(encoding="utf-8")
    assert all(f"<code>{name}</code>" in options for name in option_names("aggregator"))
    assert "Cannot be imported" not in options
    assert "The weights that clients start from" in (tmp_path / "api.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["personal", "compression", "training"])
def test_a_pages_own_methods_learn(name, tmp_path, monkeypatch, run):
    page = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for text, file in re.findall(r"```\w+\n(# mine/(\S+)\n.*?)```", page, re.DOTALL):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    commands = re.findall(r"^byzlab --config-dir mine (.*)", page, re.M)
    assert commands
    for command in commands:
        assert run(*command.split(), "rounds=15", config_dir=tmp_path).summary["accuracy"] > 0.5
    for module in tmp_path.glob("*.py"):
        del sys.modules[module.stem]
