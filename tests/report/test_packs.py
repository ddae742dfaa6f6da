import gzip
import json
import shutil

import pytest

import byzlab
from byzlab.cli.show import main as show
from byzlab.report import packs, table

PUBLISHED = {"source": "a paper", "cells": [{"where": {"aggregator": "krum"}, "value": 20}]}
SPEC = {"metric": "accuracy@last5", "published": PUBLISHED, "tolerance": {"absolute": 1}}


@pytest.fixture
def pack(add, report, tmp_path):
    settings = {"experiment": {"name": "study", "report": SPEC}}
    for rule, slope in (("mean", 0.002), ("krum", 0.001)):
        add(rule, curve=[slope * r for r in range(1, 201)], settings=settings)
    add("bulyan", status="failed", error="no", settings=settings)
    report("--export", path := tmp_path / "shared" / "study.runs")
    return path


def written(folder):
    kept = (path for path in folder.iterdir() if path.suffix in (".md", ".csv", ".tex", ".png"))
    return {path.name: path.read_bytes() for path in kept}


def test_a_file_gives_the_tables_and_figures_of_the_folders(pack, report, tmp_path):
    report("--export", small := tmp_path / "small")
    report(folder=small, figures=["curves"])
    assert "1 match, 0 miss" in report(folder=pack, figures=["curves"])
    assert "study-curves.png" in written(small / "report")
    assert written(pack.with_name("study-report")) == written(small / "report")


def test_a_file_is_found_in_a_folder_and_its_runs_by_their_paths(pack, capsys):
    runs = byzlab.load(pack.parent)
    assert runs.aggregator.tolist() == ["mean", "krum", "bulyan"]
    krum = runs[runs.aggregator == "krum"]
    assert table(krum, metric="accuracy@last5").to_frame()["mean"][0] == pytest.approx(19.8)
    show([krum.path.item()])
    assert "finished after 200 rounds" in capsys.readouterr().out
    with pytest.raises(byzlab.InputError, match="holds runs: name one"):
        show([str(pack)])
    with pytest.raises(byzlab.InputError, match="holds no run named other"):
        byzlab.load(pack / "other")


def test_unpacking_and_packing_again_changes_no_byte(pack, report, tmp_path):
    report("--export", tmp_path / "unpacked", folder=pack)
    report("--export", tmp_path / "again.runs", folder=tmp_path / "unpacked")
    assert (tmp_path / "again.runs").read_bytes() == pack.read_bytes()


def changed(**fields):
    def change(packed):
        record = json.loads(gzip.decompress(packed).splitlines()[0])
        return gzip.compress(json.dumps(record | fields).encode())

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda packed: packed[:-20], "is damaged"),
        (lambda packed: packed[:-8] + bytes(8), "CRC check failed"),
        (lambda packed: packed[:30] + bytes(30) + packed[60:], "is damaged"),
        (lambda packed: b"some notes", "no export of runs"),
        (lambda packed: packed * 2, "holds run001 twice"),
        (lambda packed: gzip.compress(b"[" * 100_000), "nested"),
        (lambda packed: gzip.compress(bytes(9 << 20)), "8 MiB for one run"),
        (changed(name="../outside"), "line 1 is not a run"),
        (changed(files={"requested.txt": "1", "config.yaml": 3}), "line 1 is not a run"),
        (changed(format_version=2), "a newer byzlab"),
    ],
)
def test_a_damaged_file_is_refused_by_name(pack, refusal, change, message):
    byzlab.load(pack)
    pack.write_bytes(change(pack.read_bytes()))
    line = refusal(folder=pack.parent)
    assert message in line and str(pack) in line


def test_too_many_runs_are_neither_read_nor_written(pack, refusal, monkeypatch, tmp_path):
    monkeypatch.setattr(packs, "MOST_BYTES", 3000)
    before, copy = pack.read_bytes(), shutil.copy(pack, tmp_path)
    assert "is too large" in refusal(folder=copy)
    assert "is too large" in refusal("--export", pack)
    assert pack.read_bytes() == before
