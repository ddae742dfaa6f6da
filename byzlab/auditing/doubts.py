"""Reasons to trust an audit's worst case less."""

from collections.abc import Iterator, Sequence

from byzlab.auditing.bench import Finding, Run
from byzlab.auditing.lineup import SEARCH
from byzlab.runs.folder import headline_of

_LAST_SHARE = 0.25
_STILL_FALLING, _SEEDS_DISAGREE = 0.03, 0.25  # as shares of the clean score


def about_failures(failures: Sequence[Run]) -> Iterator[str]:
    """An attack that doesn't suit the data is no cause for doubt, but a missing search is."""
    crashed = [run for run in failures if not run.ending.was_refused]
    if crashed:
        attack, others = " ".join(crashed[0].attack), len({run.attack for run in crashed}) - 1
        yield (
            f"the run failed, and has no score, under {attack}"
            f"{f' and {others} more' * bool(others)}: {crashed[0].ending.error}"
        )
    refused = (run for run in failures if run.attack == SEARCH and run not in crashed)
    if (run := next(refused, None)) is not None:
        yield f"the search could not run, so only fixed attacks were tried: {run.ending.error}"


def about_search(search: Run, clean: float, is_ruined: bool) -> Iterator[str]:
    assert search.folder is not None
    rows, name = list(search.folder.read_rounds()), headline_of(search.summary)
    notes = [row.get("attack", {}) for row in rows]
    if error := next((note["defence_error"] for note in notes if "defence_error" in note), None):
        yield f"some rows make the defence raise an error, which would stop a real server: {error}"
    cut = int(len(rows) * (1 - _LAST_SHARE))
    if is_ruined or not cut:
        return
    earlier = [search.sign * row[name] for row in rows[:cut] if row.get(name) is not None]
    fall = earlier[-1] - search.sign * search.score if earlier else 0
    gains = [note.get("gain", 0) for note in notes]
    if fall > _STILL_FALLING * abs(clean) or max(gains[cut:]) > 2 * max(*gains[:cut], 0.02):
        yield (
            "the search was still gaining when the run ended: try more rounds, or replay it with "
            "a larger attack.rehearsals"
        )


def about_worst(worst: Finding, clean: float) -> Iterator[str]:
    scores = [run.score for run in worst.runs]
    if max(scores) - min(scores) > _SEEDS_DISAGREE * abs(clean):
        yield f"the seeds disagree under {worst.name}, and the worst case is their mean"
    if warnings := next((run.ending.warnings for run in worst.runs if run.ending.warnings), None):
        yield f"under {worst.name}, {'; '.join(warnings)}"
