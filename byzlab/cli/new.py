"""`byzlab new defence|attack|objective NAME`."""

import argparse
import keyword
import re
import shlex
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from string import Template

from byzlab.config.options import option_names
from byzlab.errors import InputError

_TEMPLATES = Path(__file__).parent / "templates"
# For each kind: its config group, and the other overrides that a first run needs.
_KINDS = {
    "defence": ("aggregator", "attack=sign_flip num_byzantine=4"),
    "attack": ("attack", "num_byzantine=4"),
    "objective": ("objective", ""),
}


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="byzlab new",
        description="Write a working method to start from: its module, its YAML file and a test.",
    )
    other_words = {"defense": "defence", "aggregator": "defence"}
    parser.add_argument("kind", choices=_KINDS, type=lambda word: other_words.get(word, word))
    parser.add_argument("name", metavar="NAME", help="in lower case, such as my_rule")
    parser.add_argument(
        "--config-dir", "--dir", default="mine", metavar="DIR", help="where (default: mine)"
    )
    arguments = parser.parse_args(argv)
    name, folder = arguments.name, Path(arguments.config_dir).expanduser()
    group, first_run = _KINDS[arguments.kind]
    files = {
        "module.txt": folder / f"{name}.py",
        "option.txt": folder / group / f"{name}.yaml",
        "test.txt": folder / f"test_{name}.py",
    }
    for path in filter(Path.exists, files.values()):
        raise InputError(f"{path} exists already, so nothing was written")
    _check_name(name, group)
    words = {"name": name, "Name": name.title().replace("_", "") + arguments.kind.title()}
    for template, path in files.items():
        text = (_TEMPLATES / arguments.kind / template).read_text(encoding="utf-8")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(words), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        print(f"wrote {path}")
    place = shlex.quote(str(folder))
    print(f"\nRun it:   byzlab --config-dir {place} {group}={name} {first_run}".rstrip())
    print(f"Test it:  pytest {shlex.quote(str(files['test.txt']))}")


def _check_name(name: str, group: str) -> None:
    is_reserved = keyword.iskeyword(name) or name in ("null", "true", "false", "inf", "nan")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name) or is_reserved:
        raise InputError(f"'{name}' can't name a module and an option: choose one like my_rule")
    if name in option_names(group):
        raise InputError(f"byzlab ships {group}={name}: choose another name, such as my_{name}")
    if find_spec(name) is not None:
        raise InputError(f"Python already has a module {name}: choose another, such as my_{name}")
