import json
import stat
from zipfile import ZIP_BZIP2, ZipFile, ZipInfo

import pytest

from byzlab import InputError
from byzlab.artifacts import archive
from byzlab.artifacts.manifest import Cell, Manifest


@pytest.fixture
def artifact(tmp_path):
    (tmp_path / "staged" / "tables").mkdir(parents=True)
    (tmp_path / "staged" / "tables" / "a.csv").write_text("mean\n0.5\n" * 500)
    manifest = Manifest(versions={}, table={}, inputs={}, folders=[], runs={"r": Cell()}, notes=[])
    archive.write_artifact(tmp_path / "staged", manifest, tmp_path / "a.zip")
    return tmp_path / "a.zip"


@pytest.fixture
def refuses(tmp_path):
    def refuses(file, reason, may_write=False):
        (out := tmp_path / "deep" / "out").mkdir(parents=True)
        with pytest.raises(InputError, match=reason):
            archive.unpack_artifact(file, out)
        assert may_write or list((tmp_path / "deep").rglob("*")) == [out]

    return refuses


def add(file, member, **options):
    with ZipFile(file, "a") as opened:
        opened.writestr(member, "text", **options)


def test_it_unpacks_and_its_members_tell_nothing(artifact, tmp_path):
    archive.unpack_artifact(artifact, tmp_path / "out")
    assert (tmp_path / "out" / "tables" / "a.csv").read_text() == "mean\n0.5\n" * 500
    with ZipFile(artifact) as opened:
        facts = {(m.date_time, m.extra, m.comment) for m in opened.infolist()}
    assert facts == {((1980, 1, 1, 0, 0, 0), b"", b"")}


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "{tmp}/deep/x", "..\\x", "C:x", "a//x", ".. /x"]
)
def test_a_listed_name_that_points_outside(artifact, forge, refuses, name, tmp_path):
    name = name.format(tmp=tmp_path)
    refuses(forge(artifact, lambda files, _: files.update({name: b"x"})), "points outside")


@pytest.mark.parametrize(
    "fields",
    [
        {"runs": {"../r": {}}},
        {"runs": {"r": {"code": "/code"}}},
        {"inputs": {"../../x": {"sha256": None}}},
        {"folders": ["../x"]},
    ],
)
def test_a_manifest_that_points_outside(artifact, forge, refuses, fields):
    refuses(forge(artifact, lambda _, manifest: manifest.update(fields)), "points outside")


def test_a_link(artifact, refuses):
    link = ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    add(artifact, link)
    refuses(artifact, "is a link")


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["tables/a.csv", "tables/A.csv", "tables", "manifest.json"])
def test_a_duplicate(artifact, refuses, name):
    add(artifact, name)
    refuses(artifact, "twice")


def test_an_unlisted_member(artifact, refuses):
    add(artifact, "project/sitecustomize.py")
    refuses(artifact, "does not list project/sitecustomize.py")


def test_a_compression_without_bound(artifact, refuses):
    add(artifact, "b", compress_type=ZIP_BZIP2)
    refuses(artifact, "another method")


@pytest.mark.parametrize(
    ("files", "reason"),
    [({}, "lacks tables/a.csv"), ({"tables/a.csv": "0.9"}, "not have the hash")],
)
def test_a_missing_or_edited_member(artifact, refuses, files, reason):
    with ZipFile(artifact) as opened:
        manifest = opened.read("manifest.json")
    with ZipFile(artifact, "w") as opened:
        for name, text in {"manifest.json": manifest, **files}.items():
            opened.writestr(name, text)
    refuses(artifact, reason, may_write=bool(files))


@pytest.mark.parametrize(
    ("limit", "value"), [("MOST_BYTES", 4000), ("MOST_BYTES_A_FILE", 4000), ("MOST_FILES", 1)]
)
def test_one_past_a_limit(artifact, refuses, monkeypatch, limit, value):
    assert artifact.stat().st_size < 4000
    monkeypatch.setattr(archive, limit, value)
    refuses(artifact, "more than")


def test_a_newer_format(artifact, forge, refuses):
    refuses(
        forge(artifact, lambda _, manifest: manifest.update(artifact_version=2)), "newer byzlab"
    )


def test_no_damaged_byte_gives_a_traceback_or_other_contents(artifact, tmp_path):
    whole = artifact.read_bytes()
    expected = archive.unpack_artifact(artifact, tmp_path / "whole")
    flipped = (whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole)))
    refused = 0
    for number, content in enumerate([b"", whole[:-30], json.dumps({}).encode(), *flipped]):
        artifact.write_bytes(content)
        try:
            assert archive.unpack_artifact(artifact, tmp_path / str(number)) == expected
        except InputError:
            refused += 1
    assert refused > len(whole) / 2
