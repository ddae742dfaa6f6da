"""import-linter follows packages only, so the two root modules are held here."""

import subprocess
import sys
from pathlib import Path


def test_the_server_imports_no_attack_even_indirectly():
    script = "import sys, server; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert "server" in done.stdout.split()
    assert not {"attacks", "clients"} & set(done.stdout.split())
