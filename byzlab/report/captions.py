"""What a reader of a table must be told: the set-up, the seeds and the tests."""

from collections.abc import Collection, Iterator, Sequence

from byzlab.report.cells import Cell
from byzlab.report.keys import ABSENT, label_of
from byzlab.report.names import Names
from byzlab.report.reading import Run
from byzlab.report.spec import TableSpec


def shared_setup(runs: Sequence[Run]) -> dict[str, str]:
    """The caption's settings that have the same value in all the runs."""
    runs = [run for run in runs if not run.failed]
    attacked = [run for run in runs if label_of(run, "attack") != "none"]
    keys: tuple[str, ...]
    keys = ("dataset", "dataset.path", "partition", "partition.alpha", "model", "rounds")
    keys += ("topology",) * any(label_of(run, "topology") not in (ABSENT, "none") for run in runs)
    found = {
        key: {label_of(run, key) for run in runs} for key in (*keys, "num_clients", "per_round")
    }
    for key in ("num_byzantine", "num_fake"):
        found[key] = {label_of(run, key) for run in attacked} or {"0"}
    agreed = {key: labels.pop() for key, labels in found.items() if len(labels) == 1}
    return {key: label for key, label in agreed.items() if label not in (ABSENT, "null")}


def setup_sentence(setup: dict[str, str], names: Names) -> str:
    def phrases() -> Iterator[str]:
        if "dataset" in setup:
            file = setup.get("dataset.path", "").rstrip("/").rpartition("/")[2]
            yield names.option("dataset", file or setup["dataset"])
        if "partition" in setup:
            alpha = setup.get("partition.alpha")
            level = "" if alpha is None else f" ({names.heading('partition.alpha', alpha)})"
            yield f"{names.option('partition', setup['partition'])} partition{level}"
        if "model" in setup:
            yield f"{names.option('model', setup['model'])} model"
        if "num_clients" in setup:
            cohort = f" ({setup['per_round']} a round)" if "per_round" in setup else ""
            yield counted(setup["num_clients"], "client") + cohort
        if "topology" in setup:
            yield f"gossip ({names.option('topology', setup['topology'])})"
        if "num_byzantine" in setup:
            yield counted(setup["num_byzantine"], "attacker")
        if setup.get("num_fake", "0") != "0":
            yield counted(setup["num_fake"], "fake client")
        if "rounds" in setup:
            yield counted(setup["rounds"], "round")

    return f"Set-up: {text}." if (text := ", ".join(phrases())) else ""


def seeds_phrase(seeds: int, is_mixed: bool, spec: TableSpec) -> str:
    interval = f"{100 * (1 - spec.alpha):g}% confidence interval (Student's t)"
    spread = f"mean ± {interval if spec.interval else 'standard deviation'} over {seeds} seeds"
    return (spread if seeds > 1 else "1 seed") + ", or over n where shown" * is_mixed


def bold_sentence(cells: Collection[Cell], has_oracle: bool, spec: TableSpec) -> str:
    best = f"In bold: the best{', the oracle aside' * has_oracle}"
    if spec.bold == "best":
        return f"{best}." * any(cell.best for cell in cells)
    is_untested = any(cell.untested for cell in cells)
    if not any(cell.best for cell in cells):
        return "Nothing is in bold: it takes two shared seeds to tell methods apart." * is_untested
    return (
        f"{best}, and those below it down to the first that is significantly worse than a better "
        f"one ({describe_test(spec.alpha, ' over all pairs')})."
        + " A cell that shares fewer than two seeds with the best is not compared."
        * is_untested
    )


def describe_test(alpha: float, family: str = "") -> str:
    correction = f"with Holm's correction{family}"
    return f"two-sided t-test paired by seed, {correction}, at the {100 * alpha:g}% level"


def counted(count: str | int, noun: str) -> str:
    return f"{'no' if str(count) == '0' else count} {noun}{'s' * (str(count) != '1')}"
