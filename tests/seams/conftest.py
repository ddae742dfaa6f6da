import re
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A folder outside the checkout, with each example that the manual puts in `mine/`."""
    manual = "".join(page.read_text() for page in sorted(DOCS.glob("*.md")))
    for text, name in re.findall(r"```\w+\n(# (mine/\S+)\n.*?)```", manual, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "mine")])
    yield tmp_path / "mine"
    for path in (tmp_path / "mine").glob("*.py"):
        sys.modules.pop(path.stem, None)
