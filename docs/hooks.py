"""The site's pages that are made at build time: the README, the options and the results."""

import re
import sys
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
_FIRST_GROUPS = ("aggregator", "pre", "attack")


def on_files(files, config):
    sys.path.insert(0, str(ROOT))
    from docs import boards

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {
        "index.md": readme.replace("](docs/", "]("),
        "options.md": _options(),
        "leaderboard-tables.md": boards.page(),
        "reproduction-tables.md": reproduction_tables(),
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    listed = re.findall(r"[\w-]+\.md", str(config.nav))
    if others := [
        page.src_uri for page in files.documentation_pages() if page.src_uri not in listed
    ]:
        config.nav.append({"More": others})
    return files


def reproduction_tables():
    """Each published number beside the one that the packed runs give."""
    from byzlab.report.formats import markdown
    from byzlab.report.loading import gather
    from byzlab.report.sections import plan_sections
    from byzlab.report.spec import table_spec

    parts = [
        "# Reproduction tables",
        "`byzlab report docs/reproductions/NAME --out FOLDER` prints these tables. "
        "[Reproductions](reproductions.md) gives the set-ups and explains the misses.",
    ]
    for pack in sorted(ROOT.glob("docs/reproductions/*/stored.runs")):
        sections = plan_sections(gather(pack), table_spec({}))
        parts.append(f"## `{pack.parent.name}`")
        parts += [markdown(s.comparison.sheet(paper=False)) for s in sections if s.comparison]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _options():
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
