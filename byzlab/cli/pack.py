"""`byzlab pack DIR --out FILE`."""

import argparse
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from byzlab.artifacts.inputs import describe_input
from byzlab.artifacts.manifest import MANIFEST
from byzlab.artifacts.packing import Packed, pack
from byzlab.config.own_code import own_folder
from byzlab.core.files import sha256_of
from byzlab.errors import InputError
from byzlab.report.captions import counted
from byzlab.report.packs import SUFFIX
from byzlab.report.spec import table_spec


def main(argv: Sequence[str]) -> None:
    logging.basicConfig(format="warning: %(message)s")
    arguments = _parser().parse_args(argv)
    layout = {key: getattr(arguments, key) for key in ("rows", "cols", "metric")}
    asked = {key: ",".join(words).split(",") for key, words in layout.items() if words}
    table = table_spec(asked | ({"where": conditions(arguments.where)} if arguments.where else {}))
    _check_destination(arguments.out)
    for path in (path for path in arguments.include if not path.exists()):
        raise InputError(f"--include: there is nothing at {path}")
    moved, keep = own_folder(arguments.config_dir), arguments.keep_names
    try:
        packed = pack(arguments.dir, arguments.out, table, moved, arguments.include, keep)
    except OSError as error:
        raise InputError(f"cannot pack {arguments.dir}: {error}") from error
    _show(packed, arguments.out)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="byzlab pack",
        description="Write an artifact for reviewers: the results under DIR, your own code and "
        "configs, the versions and the data's hashes, without this machine's paths and names.",
        usage="%(prog)s DIR --out FILE [options]",
    )
    add = parser.add_argument
    add("dir", type=_path, metavar="DIR", help="a folder of runs, sweeps and audits, or one run")
    add("--out", type=_path, metavar="FILE", required=True, help="the ZIP file to write")
    layout = {"--rows": "KEY", "--cols": "KEY", "--metric": "METRIC", "--where": "KEY=A,B"}
    for flag, item in layout.items():
        add(flag, nargs="+", action="extend", metavar=item, help="for its table, as in report")
    add(
        "--include",
        nargs="+",
        action="extend",
        default=[],
        type=_path,
        metavar="PATH",
        help="more files or folders, such as a plotting script or data that you may share",
    )
    add("--config-dir", "-cd", metavar="DIR", help="where your modules are, if they have moved")
    add("--keep-names", action="store_true", help="replace paths, but not user and host names")
    return parser


def conditions(items: Sequence[str]) -> dict[str, list[str]]:
    """The arguments of `--where`, as the values that each key may have."""
    for item in (item for item in items if "=" not in item):
        raise InputError(f"--where takes KEY=VALUE, not '{item}'")
    return {key: text.split(",") for key, _, text in (item.partition("=") for item in items)}


def _path(text: str) -> Path:
    return Path(os.path.normpath(Path(text).expanduser().absolute()))


def _check_destination(file: Path) -> None:
    if file.suffix == SUFFIX:
        raise InputError(
            f"a {SUFFIX} file is what byzlab report --export writes: try {file.stem}.zip"
        )
    if file.exists() and not _is_artifact(file):
        raise InputError(f"{file} exists and is no artifact, so it was left as it is")


def _is_artifact(file: Path) -> bool:
    if not is_zipfile(file):
        return False
    with ZipFile(file) as archive:
        return MANIFEST in archive.namelist()


def _show(packed: Packed, file: Path) -> None:
    manifest = packed.manifest
    contents = [counted(len(manifest.runs), "run"), counted(len(packed.tables), "table")]
    contents += [counted(packed.audits, "audit")] * bool(packed.audits)
    print(f"wrote {file}: {', '.join(contents)}\nSHA-256 {sha256_of(file)}")
    lists = {
        "Your files in it:": packed.own_files,
        "A path or your name was replaced in:": packed.rewritten,
        "Only as a hash, for reviewers to supply:": [
            describe_input(*item) for item in manifest.inputs.items()
        ],
    }
    for heading, lines in lists.items():
        if lines:
            print(heading, *lines, sep="\n  ")
    for note in manifest.notes:
        logging.warning("%s", note)
