"""The site's pages that are made at build time: the README, and the tables of options."""

import re
import sys
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
_FIRST_GROUPS = ("aggregator", "pre", "attack")


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {"index.md": readme.replace("](docs/", "]("), "options.md": _options()}
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    listed = re.findall(r"[\w-]+\.md", str(config.nav))
    if others := [
        page.src_uri for page in files.documentation_pages() if page.src_uri not in listed
    ]:
        config.nav.append({"More": others})
    return files


def _options():
    sys.path.insert(0, str(ROOT))
    from byzlab.cli.catalogue import option_files, options_of

    lines = [
        "# Options",
        "",
        "Every shipped option, as `byzlab list GROUP` reads it from the code.",
    ]
    for group in dict.fromkeys([*_FIRST_GROUPS, *option_files()]):
        rows = [("Option", "What it is", "Source", "Conditions")]
        rows += [(f"`{name}`", *map(_escaped, rest)) for name, *rest in options_of(group)]
        head, *body = zip(*(c for c in zip(*rows, strict=True) if any(c[1:])), strict=True)
        lines += ["", f"## `{group}=`", ""]
        lines += [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)]
    return "\n".join(lines)


def _escaped(text):
    """Formulas are plain text, and code spans stay as they are."""
    return re.sub(r"(`[^`]*`)|[|*_<\[]", lambda found: found[1] or f"&#{ord(found[0])};", text)
