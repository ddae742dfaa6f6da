"""`lint-imports` reads packages only, so here its contracts meet the three root files too."""

import sys
import tomllib
from pathlib import Path

import grimp
import pytest
from importlinter.configuration import configure
from importlinter.contracts.forbidden import ForbiddenContract
from importlinter.contracts.layers import LayersContract

from byzlab.config.importing import Finder

PYPROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
ROOTS = ["main", "server", "clients", *PYPROJECT["tool"]["importlinter"]["root_packages"]]
OPTIONS = {entry["type"]: entry for entry in PYPROJECT["tool"]["importlinter"]["contracts"]}
KINDS = {"layers": LayersContract, "forbidden": ForbiddenContract}


@pytest.fixture
def graph(monkeypatch):
    configure()
    # As the linter sees them: byzlab's import hook would offer each under another name.
    monkeypatch.setattr(sys, "meta_path", [f for f in sys.meta_path if f is not Finder])
    for name in ROOTS[:-1]:
        monkeypatch.delitem(sys.modules, name, raising=False)
    return grimp.build_graph(*ROOTS, cache_dir=None)


def is_kept(kind, graph):
    contract = KINDS[kind](kind, {"root_packages": ROOTS}, OPTIONS[kind])
    return contract.check(graph, verbose=False).kept


@pytest.mark.parametrize(
    ("kind", "breach"),
    [("layers", ("clients", "byzlab.runs.api")), ("forbidden", ("server", "attacks.base"))],
)
def test_the_contract_holds_and_would_notice_a_breach(kind, breach, graph):
    assert is_kept(kind, graph)
    graph.add_import(importer=breach[0], imported=breach[1], line_number=1, line_contents="")
    assert not is_kept(kind, graph)


def test_every_room_is_on_a_floor(graph):
    placed = {room for floor in OPTIONS["layers"]["layers"] for room in floor.split(" | ")}
    assert graph.find_children("byzlab") <= placed


def test_no_import_gets_past_the_contracts_by_an_alias():
    """`byzlab.server` and the like exist only at run time, where the linter would miss them."""
    root = Path(__file__).parent.parent
    sources = [root / "server.py", root / "clients.py"]
    sources += [path for package in ROOTS[3:] for path in (root / package).rglob("*.py")]
    hidden = tuple(f"from byzlab.{name}" for name in ROOTS[1:5])
    lines = (line.strip() for path in sources for line in path.read_text().splitlines())
    assert not [line for line in lines if line.startswith(hidden)]
