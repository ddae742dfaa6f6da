"""Where stored runs came from: the folder that their command ran in, and the user's modules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from byzlab.artifacts.anonymiser import texts_in, with_texts
from byzlab.artifacts.processes import in_new_process
from byzlab.artifacts.tracing import Stored, Trace, trace_runs
from byzlab.report.reading import Run
from byzlab.store.dependencies import read_dependencies


@dataclass(frozen=True)
class Origin:
    working: Path
    config_dir: Path | None
    runs: dict[Run, Trace]
    configs: dict[Run, dict]  # with today's paths, if the config folder has moved


def find_origins(runs: Sequence[Run], moved_to: Path | None) -> list[Origin]:
    """Runs of different folders are traced apart, since their modules may share names."""
    groups: dict[tuple[Path, Path | None], dict[Run, Stored]] = defaultdict(dict)
    for run in runs:
        was = run.config.get("config_dir")
        own = Path(was) if was and (moved_to is None or Path(was).is_dir()) else moved_to
        stored = _stored(run, was, own)
        groups[_working_folder(run, stored), own][run] = stored
    origins = []
    for (working, own), members in groups.items():
        import_from = [folder for folder in (own, working, Path.cwd()) if folder]
        traces = in_new_process(trace_runs, list(members.values()), working, import_from)
        configs = {run: stored.config for run, stored in members.items()}
        origins.append(Origin(working, own, dict(zip(members, traces, strict=True)), configs))
    return origins


def _stored(run: Run, was: str | None, now: Path | None) -> Stored:
    def moved(text: str) -> str:
        return text.replace(f"{was}/", f"{now}/") if was else text

    config, read = with_texts([dict(run.config), read_dependencies(run.folder)], moved)
    return Stored(config, {}, {}) if run.failed else Stored(config, run.sources, read)


def _working_folder(run: Run, stored: Stored) -> Path:
    """A relative `results_dir` tells it, unless the results have been moved away from it."""
    given, actual = Path(run.config.get("results_dir", "/")).parts, run.path.absolute().parent.parts
    if given and actual[-len(given) :] != given:
        return Path.cwd()
    if not (above := actual[: len(actual) - len(given)]):
        return Path.cwd()
    names = [
        *texts_in(stored.config["dataset"]),
        *(k.partition(" ")[2] for k in stored.dependencies),
    ]
    names = [name for name in names if len(name) < 256]
    return max((Path(*above), Path.cwd()), key=lambda at: sum((at / n).exists() for n in names))
