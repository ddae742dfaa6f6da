"""The tutorial runs, with two rounds and two values of each list, and the site builds."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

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
