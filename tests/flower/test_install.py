import sys
from importlib import import_module

import pytest

from byzlab import InputError


def test_without_flower_the_import_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "flwr", None)
    monkeypatch.delitem(sys.modules, "byzlab.flower", raising=False)
    with pytest.raises(InputError, match=r"pip install '\.\[flower\]'"):
        import_module("byzlab.flower")
