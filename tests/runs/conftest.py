import sys

import pytest

from tests.runs.sweeping import RULE


@pytest.fixture(autouse=True)
def _own_import_path():
    """A config folder that stayed on the path would give later tests its `my_rule`."""
    before = list(sys.path)
    yield
    sys.path[:] = before


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A user's --config-dir with `aggregator=mine`, whose modules are forgotten afterwards."""
    folder = tmp_path / "lab"
    (folder / "aggregator").mkdir(parents=True)
    (folder / "aggregator" / "mine.yaml").write_text("_target_: my_rule.Mine\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.fixture
def mine(lab):
    (lab / "my_rule.py").write_text(RULE)
    (lab / "aggregator" / "mine.yaml").write_text("_target_: my_rule.Mine\ntau: 1\n")
    return "--config-dir", str(lab), "aggregator=mine", "model=logreg"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, caplog):
    """The command in this process, which is quick: its exit status, stdout and stderr."""
    from byzlab.cli.main import main

    def cli(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(sys, "argv", ["byzlab", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return cli
