"""What a single run shows in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from byzlab.store.caveats import caveats_of
from byzlab.store.result import Result

if TYPE_CHECKING:
    from byzlab.runs.runner import Observer
    from byzlab.runs.simulation import Row, Simulation


@contextmanager
def round_progress(simulation: "Simulation") -> Iterator["Observer"]:
    """A progress bar that appears with the first round played."""
    progress = Progress(
        TextColumn("round"),
        MofNCompleteColumn(),
        BarColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        disable=not simulation.settings.progress,
    )
    task = progress.add_task("", total=simulation.settings.rounds)

    def show(row: "Row") -> None:
        progress.start()
        name = simulation.workload.objective.headline
        latest = f"{name} {shown(name, row[name])}" if name in row else None
        progress.update(task, completed=row["round"], description=latest)

    try:
        yield show
    finally:
        if progress.live.is_started:
            progress.stop()


def shown(name: str, value: float) -> str:
    return f"{value:.2%}" if "accuracy" in name else f"{value:.6g}"


def closing_summary(result: Result) -> str:
    summary = result.summary
    lines = {"status": f"{summary['status']} after {summary['rounds']} rounds"}
    lines["status"] += " (stored result)" if result.reused else f" in {summary['seconds']:.1f} s"
    lines["status"] += ", with warnings" * bool(caveats_of(summary))
    name = summary["headline"]
    if summary[name] is not None:
        lines[name] = shown(name, summary[name]) + " (chance level)" * (
            summary["status"] == "diverged"
        )
    for prefix in ("personal", "worst_client", "local", "worst_node", "no_communication"):
        if (value := summary.get(f"{prefix}_{name}")) is not None:
            lines[prefix.replace("_", " ")] = shown(name, value)
    for field in ("train_loss", "gradient_norm", "optimality_gap"):
        if summary.get(field) is not None:
            lines[field.replace("_", " ")] = f"{summary[field]:.9g}"
    if summary.get("consensus_distance") is not None:
        lines["consensus"] = f"{summary['consensus_distance']:.3g} (mean squared distance)"
    if summary.get("spectral_gap") is not None:
        lines["spectral gap"] = f"{summary['spectral_gap']:.3g}"
    if summary.get("attack_success") is not None:
        lines["attack success"] = f"{summary['attack_success']:.2%}"
    if summary.get("unpoisoned_success") is not None:
        lines["attack success"] += f" ({summary['unpoisoned_success']:.2%} without the attack)"
    if (before := summary.get(f"unrepaired_{name}")) is not None:
        lines["before repair"] = f"{name} {shown(name, before)}"
        if (success := summary.get("unrepaired_attack_success")) is not None:
            lines["before repair"] += f", attack success {success:.2%}"
    if "certified_accuracy" in summary:
        lines["certified"] = f"{summary['certified_accuracy']:.2%}"
    if (count := summary.get("certified_attackers")) is not None:
        whom = f"{count} {'further ' * bool(summary['byzantine'])}attacker{'s' * (count != 1)}"
        lines["certified"] += f" against any {whom}, with {summary['num_groups']} groups"
    if summary.get("epsilon") is not None:
        lines["epsilon"] = "{epsilon:.3g} for a {privacy_unit}, at delta = {delta:g}".format(
            **summary
        )
    if "lifespan" in summary:
        lines["lifespan"] = "over " * summary["lifespan_censored"] + f"{summary['lifespan']} rounds"
    if summary["byzantine"]:
        everyone = result.config["num_clients"] + result.config.get("num_fake", 0)
        lines["attackers"] = f"{len(summary['byzantine'])} of {everyone} clients"
    lines["folder"] = str(result.path)
    width = max(15, *map(len, lines))
    return "\n".join(f"{name:<{width}} {value}" for name, value in lines.items())
