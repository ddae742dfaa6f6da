import hashlib
import json
import sys
from zipfile import ZipFile

import pytest

from byzlab.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command in this process and this test's folder: its exit status, and all its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["byzlab", *map(str, arguments)])
        try:
            status = main() or 0
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return cli


@pytest.fixture
def forge(tmp_path):
    """A copy of an artifact after `change(files, manifest)`, with hashes that match again."""

    def forge(artifact, change):
        with ZipFile(artifact) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(files.pop("manifest.json"))
        change(files, manifest)
        manifest["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        with ZipFile(tmp_path / "forged.zip", "w") as archive:
            for name, data in {"manifest.json": json.dumps(manifest), **files}.items():
                archive.writestr(name, data)
        return tmp_path / "forged.zip"

    return forge
