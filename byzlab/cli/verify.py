"""`byzlab verify FILE`."""

import argparse
import logging
import platform
import secrets
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from byzlab.artifacts.archive import unpack_artifact
from byzlab.artifacts.inputs import describe_input, match_inputs
from byzlab.artifacts.manifest import RESULTS, TABLES, Manifest
from byzlab.artifacts.reruns import furnish, rerun, sample
from byzlab.artifacts.tables import is_shown
from byzlab.artifacts.verification import Findings, examine
from byzlab.cli.pack import conditions
from byzlab.core.files import sha256_of
from byzlab.errors import InputError
from byzlab.report.captions import counted
from byzlab.report.keys import select
from byzlab.report.packs import SUFFIX

_SAMPLE, _TOLERANCE = 3, 1e-6
_ONLY_FOR_RERUNS = "seed", "where", "tolerance", "device"


def main(argv: Sequence[str]) -> None:
    logging.basicConfig(format="warning: %(message)s")
    arguments = _parser().parse_args(argv)
    _check(arguments)
    try:
        with TemporaryDirectory() as scratch:
            faults = _verify(arguments, Path(scratch))
    except OSError as error:
        raise InputError(str(error)) from error
    if faults:
        _say("", *(f"FAILED: {fault}" for fault in faults))
        sys.exit(1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="byzlab verify",
        description="Check an artifact that byzlab pack wrote, and rebuild its tables. "
        "None of its code runs unless you add --rerun.",
        usage="%(prog)s FILE [options]",
    )
    add = parser.add_argument
    add("file", type=_path, metavar="FILE")
    add("--out", type=_path, metavar="FOLDER", help="unpack it there, with the rebuilt tables")
    add(
        "--data",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="your copy of the data, a folder that holds it, or NAME=PATH",
    )
    add(
        "--rerun",
        nargs="?",
        const=_SAMPLE,
        type=_count,
        metavar="N",
        help=f"train N runs again (default: {_SAMPLE}), or all. This runs the artifact's code",
    )
    add("--seed", type=int, help="of the sample (default: a new one)")
    add("--where", nargs="+", action="extend", metavar="KEY=A,B", help="sample only from these")
    add("--tolerance", type=float, help=f"absolute or relative (default: {_TOLERANCE:g})")
    add("--device", help="rerun on this device, not on the author's")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count(text: str) -> int:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"give a number above 0 or `all`, not '{text}'")
    return sys.maxsize if text == "all" else int(text)


def _check(arguments: argparse.Namespace) -> None:
    for flag in _ONLY_FOR_RERUNS:
        if getattr(arguments, flag) is not None and not arguments.rerun:
            raise InputError(f"--{flag} has no effect without --rerun")
    if not 0 <= (arguments.tolerance or 0) < 1:
        raise InputError("--tolerance must be at least 0, and below 1")
    arguments.where = conditions(arguments.where or ())
    if arguments.file.suffix == SUFFIX:
        raise InputError(f"a {SUFFIX} file is no artifact: read it with byzlab report")
    if (out := arguments.out) and out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"--out needs a new or empty folder, which {out} is not")


def _verify(arguments: argparse.Namespace, folder: Path) -> list[str]:
    manifest = unpack_artifact(arguments.file, folder)
    findings = examine(folder, manifest)
    inputs, wrong_data = match_inputs(manifest.inputs, arguments.data)
    _say(f"{arguments.file}, SHA-256 {sha256_of(arguments.file)}")
    _say(f"All {len(manifest.files)} files have the hashes that its manifest lists.")
    for name, section in findings.tables.items():
        _say("", f"{TABLES}/{name}", *repr(section.table).splitlines())
    _say("", *map(str, findings.audits), *(f"Note: {note}." for note in manifest.notes))
    _say(*_about_versions(manifest), *_about_inputs(manifest, inputs))
    if not findings.faults:
        tables, runs = counted(len(findings.tables), "table"), counted(len(findings.runs), "run")
        _say(f"Rebuilt {tables} from {runs}, with the same numbers as the artifact's.")
    if arguments.out:
        _write(folder, findings, arguments.out)
    if faults := findings.faults + wrong_data:
        return faults
    if not arguments.rerun:
        _say("None of its code was run. --rerun runs it, to train a sample of the runs again.")
        return []
    return _rerun(arguments, folder, manifest, findings, inputs)


def _about_versions(manifest: Manifest) -> Iterator[str]:
    here = {_canonical(found.name or ""): found.version for found in distributions()}
    here["python"] = platform.python_version()
    unlike = [
        f"{name} {number} (here: {here.get(_canonical(name), 'none')})"
        for name, number in manifest.versions.items()
        if here.get(_canonical(name)) != number
    ]
    if unlike:
        yield f"It was made with other versions: {', '.join(unlike)}. See its requirements.txt."


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")


def _about_inputs(manifest: Manifest, found: Mapping[str, Path]) -> Iterator[str]:
    for name, path in found.items():
        is_checked = manifest.inputs[name].sha256 is not None
        yield f"{path} " + ("has the hash of " if is_checked else "stands, unchecked, for ") + name
    if missing := [item for item in manifest.inputs.items() if item[0] not in found]:
        yield "The artifact does not hold this data. Give your copy with --data PATH to check it:"
        yield from (f"  {describe_input(*item)}" for item in missing)


def _write(folder: Path, findings: Findings, out: Path) -> None:
    shutil.copytree(folder, out, dirs_exist_ok=True)
    for name, section in findings.tables.items():
        assert section.table is not None
        forms = {"md": section.table.to_markdown(), "tex": section.table.to_latex(section.name)}
        for suffix, text in forms.items():
            (path := out / TABLES / f"{name}.{suffix}").parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    _say(f"Unpacked into {out}. For figures and other tables: byzlab report {out / RESULTS}")


def _rerun(
    arguments: argparse.Namespace,
    folder: Path,
    manifest: Manifest,
    findings: Findings,
    inputs: Mapping[str, Path],
) -> list[str]:
    runs, is_all = findings.runs, arguments.rerun == sys.maxsize
    wanted = set(select(list(runs.values()), arguments.where))
    names = [n for n, run in runs.items() if run in wanted and not run.failed]
    names = [name for name in names if is_all or is_shown(runs[name], folder / RESULTS)]
    obstacles = {name: why for name in names if (why := _obstacle(manifest, name, inputs))}
    reasons = [
        f"{counted(count, 'run')} cannot be rerun: {why}"
        for why, count in Counter(obstacles.values()).items()
    ]
    possible = {name: runs[name] for name in names if name not in obstacles}
    if not possible or (is_all and obstacles):
        raise InputError(_printable("; ".join(reasons)) or "no run has a result to compare with")
    seed = secrets.randbelow(10_000) if arguments.seed is None else arguments.seed
    chosen = sample(possible, arguments.rerun, seed)
    _say(
        "",
        "Rerunning runs the artifact's code on this machine, with your permissions and no sandbox.",
        *reasons,
        f"Training {len(chosen)} of {counted(len(names), 'run')} again (--seed {seed}):",
    )
    furnish(folder, manifest, inputs)
    tolerance, failed = _TOLERANCE if arguments.tolerance is None else arguments.tolerance, 0
    for name in chosen:
        outcome = rerun(runs[name], manifest.runs[name], folder, arguments.device, tolerance)
        _say(f"  {name}: {outcome.account}")
        failed += not outcome.agrees
    if failed:
        return [f"{failed} of {counted(len(chosen), 'rerun')} did not agree within {tolerance:g}"]
    _say(f"Every rerun agrees with the stored result, within {tolerance:g}.")
    return []


def _obstacle(manifest: Manifest, name: str, inputs: Mapping[str, Path]) -> str | None:
    cell = manifest.runs[name]
    missing = [needed for needed in cell.inputs if needed not in inputs]
    return cell.obstacle or (f"give {', '.join(missing)} with --data PATH" if missing else None)


def _say(*lines: str) -> None:
    for line in lines:
        print(_printable(line), flush=True)


def _printable(text: str) -> str:
    """A stranger's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
