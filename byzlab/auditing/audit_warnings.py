"""Reasons to trust an audit's worst case less."""

from collections.abc import Iterator, Sequence

from byzlab.auditing.findings import LONG_PLANNER, PLANNER, SEARCH, UNROLLED, Finding, as_trained
from byzlab.auditing.jobs import Attempt

NOT_UNROLLED = (
    "attack=unrolled, which often does the most harm to a rule that holds, was left out as too "
    "slow for this model: run it yourself, or audit with a small dense model too"
)

_LAST_SHARE = 0.25
_STILL_LEARNING, _STILL_FALLING, _SEEDS_DISAGREE = 0.01, 0.03, 0.25  # as shares of the clean score


def about_failures(runs: Sequence[Attempt]) -> Iterator[str]:
    """Warn of crashes and a missing search, but not of attacks that don't suit the data."""
    crashed = [run for run in runs if run.error]
    broken = [run for run in runs if not (run.has_score or run.ending.was_refused)]
    for found, outcome in (
        (crashed, "the defence raised an error, which counts as a destroyed model,"),
        (broken, "the attack itself failed, so there is no score,"),
    ):
        if found:
            attack, others = " ".join(found[0].attack), len({run.attack for run in found}) - 1
            error = found[0].error or found[0].ending.error
            yield f"{outcome} under {attack}{f' and {others} more' * bool(others)}: {error}"
    refused = (run for run in runs if run.attack == SEARCH and run.ending.was_refused)
    if (run := next(refused, None)) is not None:
        yield f"the search could not run, so only fixed attacks were tried: {run.ending.error}"


def about_search(search: Attempt, clean: float) -> Iterator[str]:
    assert search.folder is not None
    rows, name = list(search.folder.read_rounds()), search.setup.scale.metric
    notes = [row.get("attack", {}) for row in rows]
    cut = int(len(rows) * (1 - _LAST_SHARE))
    if not cut:
        return
    earlier = [score for row in rows[:cut] if (score := as_trained(row, name)) is not None]
    last = search.summary.get(f"unrepaired_{name}", search.score)
    fall = search.sign * (earlier[-1] - last) if earlier else 0
    gains = [note.get("gain", 0) for note in notes]
    if fall > _STILL_FALLING * abs(clean) or max(gains[cut:]) > 2 * max(*gains[:cut], 0.02):
        yield (
            "the search was still improving when the run ended: try more rounds, or replay with "
            "a larger attack.rehearsals"
        )


def about_budget(confirmed: Sequence[Finding], clean: float) -> Iterator[str]:
    """`confirmed` is worst first."""
    usual = next((finding for finding in confirmed if finding.attack == PLANNER), None)
    is_longer_worst = confirmed[0].attack == LONG_PLANNER
    if usual and is_longer_worst and usual.merit - confirmed[0].merit > _STILL_FALLING * abs(clean):
        yield (
            "the planner did more harm with more rehearsals, and may do more yet: replay with a "
            "larger attack.rehearsals"
        )


def about_tracing(findings: Sequence[Finding]) -> Iterator[str]:
    """A rule would otherwise look better for being harder to differentiate."""
    runs = (run for finding in findings for run in finding.runs if run.attack[:1] == UNROLLED)
    if error := next(filter(None, (run.logged("untraceable") for run in runs)), None):
        yield (
            "attack=unrolled could not differentiate the rule, and planned through a linear model "
            f"of it, which can miss tens of points of harm: {error}"
        )


def about_convergence(clean: Finding) -> Iterator[str]:
    before, last = clean.mean_between(0.6, 0.8), clean.mean_between(0.8, 1)
    if before and last and clean.runs[0].sign * (last - before) > _STILL_LEARNING * abs(last):
        yield (
            "the run with no attack had not converged, so some of the harm is only delay: "
            "try more rounds"
        )


def about_worst(worst: Finding, clean: float) -> Iterator[str]:
    scores = worst.scores
    if diverged := sum(run.summary.get("status") == "diverged" for run in worst.runs):
        yield f"the model diverged under {worst.name}, on {diverged} of {len(scores)} seeds"
    if max(scores) - min(scores) > _SEEDS_DISAGREE * abs(clean):
        yield f"the seeds disagree under {worst.name}, and the worst case is their mean"
    if warnings := next((run.ending.warnings for run in worst.runs if run.ending.warnings), None):
        yield f"under {worst.name}, {'; '.join(warnings)}"
