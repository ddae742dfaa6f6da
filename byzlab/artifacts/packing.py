"""From a folder of results to an artifact."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from byzlab.artifacts.anonymiser import Anonymiser, texts_in, with_texts
from byzlab.artifacts.archive import write_artifact
from byzlab.artifacts.audits import AuditRecord, audit_records
from byzlab.artifacts.configs import portable
from byzlab.artifacts.manifest import RESULTS, TABLES, Cell, Manifest
from byzlab.artifacts.origins import Origin, find_origins
from byzlab.artifacts.private_names import private_names
from byzlab.artifacts.project import Project
from byzlab.artifacts.results import choose_runs, copy_run
from byzlab.artifacts.tables import build_tables
from byzlab.artifacts.tracing import Trace
from byzlab.config.aliases import ROOT
from byzlab.errors import InputError
from byzlab.report.captions import counted
from byzlab.report.reading import Run, read_run
from byzlab.report.spec import TableSpec
from byzlab.store.folder import RunFolder, json_line

_README = Path(__file__).with_name("readme.txt")
_PLACES = "config_dir", "results_dir", "data_dir"


@dataclass(frozen=True)
class Packed:
    manifest: Manifest
    audits: int
    tables: list[str]
    own_files: list[str]
    rewritten: list[str]  # the files in which a path or a name was replaced


def pack(
    root: Path,
    destination: Path,
    table: TableSpec,
    config_dir: Path | None = None,
    include: Sequence[Path] = (),
    keep_names: bool = False,
) -> Packed:
    """`config_dir` is where the runs' modules are now. All paths are absolute."""
    runs = choose_runs(root)
    origins = find_origins(list(runs), config_dir)
    traces = {run: trace for origin in origins for run, trace in origin.runs.items()}
    _refuse_other_code(traces)
    records = list(audit_records(list(runs))) if root not in {run.path for run in runs} else []
    notes = [*_notes(traces), *filter(None, map(_left_out, records))]
    records = [record for record in records if record.fault() is None]

    anonymiser = _anonymiser(root, origins, keep_names)
    names = {run: anonymiser.plain(name) for run, name in runs.items()}
    models = {run.folder.model.resolve(): name for run, name in names.items()}
    project, commands = Project(anonymiser, include), str([r.fields["command"] for r in records])
    folders = [project.add_code(origin, commands) for origin in origins]
    cells, configs = {}, {}
    for origin, code in zip(origins, folders, strict=True):
        renamed: dict[str, str] = {}  # A failed run names the same files, but has no trace of them.
        for run, trace in origin.runs.items():
            paths, inputs = project.add_files(trace, models)
            renamed |= paths
            obstacle, data = _obstacle(run, trace), trace.data_hash
            cells[run] = Cell(code=code, inputs=inputs, data_hash=data, obstacle=obstacle)
        for run, config in origin.configs.items():
            configs[run] = _renamed(config, renamed) | ({"config_dir": code} if code else {})

    with TemporaryDirectory() as scratch:
        staged, copies = Path(scratch), []
        for place, run in enumerate(sorted(runs, key=lambda run: run.requested)):
            copy = RunFolder(staged / RESULTS / names[run])
            copy_run(run, configs[run], place, copy, anonymiser)
            copies.append(read_run(copy.path))
        for record in records:
            first = record.kin[0]
            path = (staged / RESULTS / names[first]).with_name(anonymiser.plain(record.path.name))
            path.write_bytes(json_line(record.anonymous(anonymiser, cells[first].code)))
        tables = _write_tables(copies, staged, table)
        own_files, rewritten = project.write(staged)
        versions = anonymiser.value(_versions(traces))
        _write_guide(staged, versions)
        manifest = Manifest(
            versions=versions,
            table=table.model_dump(exclude_unset=True),
            inputs=project.inputs,
            runs={names[run]: cells[run] for run in runs},
            notes=anonymiser.value(notes),
            folders=anonymiser.folders,
        )
        write_artifact(staged, manifest, destination)
    return Packed(manifest, len(records), tables, own_files, rewritten)


def _refuse_other_code(traces: Mapping[Run, Trace]) -> None:
    ended = {run: trace for run, trace in traces.items() if not run.failed}
    for run, trace in ended.items():
        if trace.import_error:
            raise InputError(
                f"{trace.import_error}, which {run.path} used: if your modules have moved, "
                "give their folder with --config-dir"
            )
    if stale := [run for run, trace in ended.items() if trace.edited and not trace.is_outdated]:
        raise InputError(
            f"{traces[stale[0]].edited[0]} has changed since {counted(len(stale), 'run')} used it, "
            f"such as {stale[0].path}, so the artifact would not give these results: undo the "
            "change, run them again, or move them out of the folder"
        )


def _notes(traces: Mapping[Run, Trace]) -> Iterator[str]:
    if outdated := [run for run, trace in traces.items() if trace.is_outdated]:
        yield (
            f"byzlab or a library has changed since {counted(len(outdated), 'run')} ended, so the "
            "versions and code here may not be theirs"
        )
    for error in sorted({trace.data_error for trace in traces.values() if trace.data_error}):
        yield f"the data could not be loaded, and was not checked against the runs: {error}"
    for target in sorted({target for trace in traces.values() for target in trace.in_script}):
        yield f"{target} was defined in a script or notebook, so its runs can't be rerun"


def _left_out(record: AuditRecord) -> str | None:
    fault = record.fault()
    return fault and f"an audit was left out, since {fault}: run it again"


def _obstacle(run: Run, trace: Trace) -> str | None:
    if run.failed:
        return "it failed, or its method does not apply"
    return "its code was in a script or notebook" if trace.in_script else None


def _anonymiser(root: Path, origins: Sequence[Origin], keep_names: bool) -> Anonymiser:
    configs = [run.config for origin in origins for run in origin.runs]
    places = {str(at) for at in (root, ROOT, Path.cwd(), *(origin.working for origin in origins))}
    places |= {at for c in configs for key in _PLACES if (at := str(c.get(key))).startswith("/")}
    addresses = {str(config["transport"].get("address", "")) for config in configs}
    hosts = (address.rpartition(":")[0] for address in addresses)
    paths = {*places, *(text for config in configs for text in texts_in(dict(config)))}
    return Anonymiser(places, () if keep_names else private_names(paths, hosts))


def _renamed(config: Mapping[str, object], renamed: Mapping[str, str]) -> dict[str, object]:
    changed: dict[str, object] = with_texts(portable(config), lambda text: renamed.get(text, text))
    return changed


def _versions(traces: Mapping[Run, Trace]) -> dict[str, str]:
    """A summary names byzlab's and Python's, and holds the other libraries' only as a hash."""
    libraries = {n.lower(): v for trace in traces.values() for n, v in trace.libraries.items()}
    libraries.pop("byzlab", None)
    latest = max(traces, key=lambda run: run.requested).summary.get("versions", {})
    own = latest.get("byzlab", "unknown")
    return {"python": platform.python_version(), "byzlab": own, **dict(sorted(libraries.items()))}


def _write_tables(copies: Sequence[Run], staged: Path, asked: TableSpec) -> list[str]:
    tables = build_tables(copies, staged / RESULTS, asked)
    for name, section in tables.items():
        assert section.table is not None
        (path := staged / TABLES / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(section.table.to_csv().encode())
    return list(tables)


def _write_guide(staged: Path, versions: Mapping[str, str]) -> None:
    (staged / "README.md").write_bytes(_README.read_bytes())
    # A local version, such as torch's +cpu, is on no index.
    pins = [f"{name}=={number.partition('+')[0]}\n" for name, number in versions.items()][2:]
    heading = f"# Python {versions['python']}, byzlab {versions['byzlab']}\n"
    (staged / "requirements.txt").write_text("".join([heading, *pins]), encoding="utf-8")
