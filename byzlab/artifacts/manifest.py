"""What an artifact says about itself."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

FORMAT_VERSION = 1

MANIFEST = "manifest.json"
RESULTS, TABLES = "results", "tables"
PROJECT = "project"  # the working folder of a rerun, to which the configs' paths are relative
METHODS = "methods"  # the rules and attacks that came from the author's copy of byzlab


def is_inside(name: str) -> bool:
    """Whether it names a place below the folder that it is joined to, on any system."""
    has_separator = "\\" in name or ":" in name
    is_plain = all(part.strip(". ") for part in name.split("/"))
    return is_plain and name.isprintable() and not has_separator


def _inside(name: str) -> str:
    if not is_inside(name):
        raise ValueError(f"the name {name!r} points outside it")
    return name


Name = Annotated[str, AfterValidator(_inside)]


class Input(BaseModel):
    """A file or folder that runs read, and that the artifact doesn't hold."""

    sha256: str | None  # None if it wasn't on the machine that packed
    files: int | None = None  # a folder's


class Cell(BaseModel):
    """What it takes to rerun a run."""

    code: Name | None = None  # the folder of its modules, under `PROJECT`
    inputs: list[Name] = []
    data_hash: str | None = None  # of the dataset's values, as loaded
    obstacle: str | None = None  # why it can't be rerun


class Manifest(BaseModel):
    artifact_version: int = FORMAT_VERSION
    versions: dict[str, str]
    table: dict[str, Any]  # the layout that the author asked for
    inputs: dict[Name, Input]  # under `PROJECT`
    folders: list[Name]  # under `PROJECT`, which stand for folders of the author's
    runs: Annotated[dict[Name, Cell], Field(min_length=1)]  # under `RESULTS`
    notes: list[str]
    files: dict[Name, str] = {}  # every other member's SHA-256
