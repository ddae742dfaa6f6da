"""Results for use elsewhere: small copies of runs, and per-client rows for a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from byzlab.errors import InputError
from byzlab.protocol.costs import COST_NAMES
from byzlab.report.cases import NamedCases
from byzlab.report.grouping import differing
from byzlab.report.keys import label_of
from byzlab.report.merging import outline
from byzlab.report.metrics import Metric, lookup
from byzlab.report.packs import SUFFIX, write_pack
from byzlab.report.reading import Row, Run
from byzlab.report.versions import group_by
from byzlab.store.folder import RunFolder, json_line

_CURVE_SPANS = 40
_BULKY_FIELDS = ("class_counts", "client_tests", "confusion")
_LOCAL_PATHS = ("data_dir", "results_dir", "config_dir")


def write_small_copies(metrics: Mapping[Run, Sequence[Metric]], destination: Path) -> None:
    """Each run, with just the rounds and fields that its metrics and a coarse curve need."""
    if destination.suffix == SUFFIX and not destination.is_dir():
        with TemporaryDirectory() as copies:
            _write_folders(metrics, Path(copies))
            write_pack(Path(copies), destination)
    else:
        _write_folders(metrics, destination)


def _write_folders(metrics: Mapping[Run, Sequence[Metric]], destination: Path) -> None:
    setups = group_by(metrics, lambda run: run.setup)
    curves = {setup: _curve_rounds(seeds) for setup, seeds in setups.items()}
    for run, its_metrics in metrics.items():
        copy = RunFolder(destination / run.path.resolve().name)
        copy.path.mkdir(parents=True, exist_ok=True)
        copy.write_config({k: v for k, v in run.config.items() if k not in _LOCAL_PATHS})
        copy.requested.write_text(f"{run.requested}\n")
        summary = {name: value for name, value in run.summary.items() if name not in _BULKY_FIELDS}
        summary.pop("rounds_sha256", None)
        if "settings_hash" in summary:
            summary["settings_hash"] = copy.stored_settings_hash()
        if "thinned_for" in summary:  # Thinning it again would coarsen its curve.
            copy.rounds.write_bytes(b"".join(map(json_line, run.rounds())))
        elif not run.failed:
            rows = _thin(run, its_metrics, curves[run.setup])
            copy.rounds.write_bytes(b"".join(map(json_line, rows)))
            # Any other metric would read the thinned rounds, and be wrong.
            summary["thinned_for"] = sorted({m.name for m in its_metrics if m.reads_rounds})
        copy.write_summary(summary)


def client_records(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """One record for each run, round and client that has a test or a cost."""
    keys = dict.fromkeys([*NamedCases(runs).keys, *differing(runs), "seed"])
    headlines = sorted({run.summary["headline"] for run in runs if not run.failed})
    tested = ["group", "samples", *headlines, "loss"]
    records = [
        {"run": run.path.resolve().name, **{key: label_of(run, key) for key in keys}, **record}
        for run in runs
        if not run.failed
        for record in _by_client(run, tested)
    ]
    if not records:
        raise InputError("these runs have no per-client data: set log.client_tests or log.costs")
    return records


def _curve_rounds(seeds: Sequence[Run]) -> set[int]:
    """The rounds that outline the seeds' mean curve. All keep the same, so the mean stays exact."""
    values = defaultdict(list)
    for run in seeds:
        for row in [] if run.failed else run.rounds():
            if (value := lookup(row, run.summary["headline"])) is not None:
                values[row["round"]].append(value)
    rounds = sorted(values)
    return {rounds[at] for at in outline([fmean(values[r]) for r in rounds], _CURVE_SPANS)}


def _thin(run: Run, metrics: Sequence[Metric], curve: Set[int]) -> Iterator[Row]:
    rows, fields = run.rounds(), {"round", run.summary["headline"], "simulated_seconds"}
    fields |= {path.partition(".")[0] for m in metrics for path in (m.field, m.traced)}
    fields |= {"detection_recall"} if "detection_precision" in fields else set()  # for `lookup`
    needed = rows[-1:] + [row for metric in metrics for row in metric.rows_used(run, rows)]
    kept = curve | {row["round"] for row in needed}
    for row in rows:
        if row["round"] in kept:
            yield {key: value for key, value in row.items() if key in fields}


def _by_client(run: Run, tested: Sequence[str]) -> Iterator[dict[str, Any]]:
    roles = run.summary.get("roles", {})
    for row in run.rounds():
        tests, costs = row.get("client_tests", {}), row.get("costs", {})
        for client in sorted({*tests, *costs}, key=int):
            yield {
                "round": row["round"],
                "client": int(client),
                "role": roles.get(client, "honest"),
                **{name: tests.get(client, {}).get(name) for name in tested},
                **{name: costs.get(client, {}).get(name) for name in COST_NAMES},
            }
