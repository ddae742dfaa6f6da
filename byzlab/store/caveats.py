"""What a summary counts so that a run that did not do its job can't look like one that did."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Caveat(NamedTuple):
    field: str  # of the summary; it holds a count or a list
    mark: str  # in a table
    footnote: str
    warning: str  # may name the field's {count} and the run's {rounds}
    concerns: str = ""  # how the names of the metrics that it marks begin
    voids: str | None = None  # a metric that then has no value, and no worst case either


CAVEATS = (
    Caveat(
        "rounds_skipped",
        "ᵃ",
        "some rounds were skipped, with too few replies for the rule",
        "{count} of {rounds} rounds were skipped: see `skipped` in rounds.jsonl",
    ),
    Caveat(
        "rounds_idle",
        "ᵇ",
        "in some rounds the model did not move",
        "in {count} of {rounds} rounds the model did not move: its step or every weight was 0",
    ),
    Caveat(
        "replies_missing",
        "ᶜ",
        "some clients' replies were lost",
        "{count} replies never came: see `missing` in rounds.jsonl",
    ),
    Caveat(
        "rounds_f_exceeded",
        "ᵈ",
        "in some rounds there were more attackers than the rule was told",
        "in {count} of {rounds} rounds the attackers outnumbered f",
    ),
    Caveat(
        "code_changed",
        "ᵉ",
        "the code changed while a run was under way, or something that it reads did",
        "the code changed during this run, or its inputs did: see `code_changed` in summary.json",
    ),
    Caveat(
        "config_edited",  # which a report finds out
        "ᶠ",
        "a run's config.yaml was changed afterwards, so it may belong to other settings",
        "config.yaml was changed after the run",
    ),
    Caveat(
        "lifespan_censored",
        "⁺",
        "the backdoor outlived a run, so its lifespan is longer than this",
        "the backdoor outlived the run's {rounds} rounds, so its lifespan is a lower bound",
        "lifespan",
    ),
    Caveat(
        "workers_restarted",
        "ᵍ",
        "a worker died, and its clients went on from their last checkpoint",
        "dead workers were started again {count} times: see `workers_restarted` in rounds.jsonl",
    ),
    Caveat(
        "attack_idle",
        "ʰ",
        "in some runs no attacker ever took part while its attack was on",
        "no attacker took part while its attack was on, so this is the result without one",
    ),
    Caveat(
        "state_left_over",
        "ⁱ",
        "a run began with what an earlier one had left in its code's globals or class attributes",
        "an earlier run in this process changed your code's globals or class attributes, and this "
        "one began with those values: keep state in self.state",
    ),
    Caveat(
        "privacy_void",
        "ʲ",
        "private data reached the model without noise, so there is no epsilon",
        "there is no epsilon, since {count}",
        voids="epsilon",
    ),
    Caveat(
        "certificate_void",
        "ᶻ",
        "all clients shaped the preprocessing or the first model, so there is no certificate",
        "there is no certificate, since every client's samples decide {count}",
        "certified",
    ),
    Caveat(
        "repair_diverged",
        "ʳ",
        "the repair made the model diverge",
        "the model was sound until its repair made it diverge: check the repair's settings",
    ),
    Caveat(
        "length_changed",
        "ᵏ",
        "a run was continued, and differs from an unbroken run of its length",
        "this differs from an unbroken run of {rounds} rounds, since {count}",
    ),
    Caveat(
        "honest_graph_split",
        "ᵗ",
        "the honest nodes were disconnected from each other",
        "the honest nodes fell into {count} parts, between which only attackers passed messages",
    ),
    Caveat(
        "told_true_f",
        "ᵘ",
        "each node was told how many of its neighbours attack",
        "each node was told how many of its neighbours attack, which no real node knows",
    ),
    Caveat(
        "nodes_diverged",
        "ᵛ",
        "some honest nodes' models diverged, and count at chance level",
        "the models of {count} honest nodes diverged, and count at chance level",
    ),
)


def count_mishaps(rows: Iterable[Mapping[str, Any]], has_attackers: bool = False) -> dict[str, int]:
    counts: dict[str, int] = defaultdict(int)
    is_attack_idle = has_attackers
    for row in rows:
        counts["rounds_skipped"] += "skipped" in row
        counts["rounds_idle"] += "idle" in row
        counts["replies_missing"] += len(row.get("missing", ()))
        counts["rounds_f_exceeded"] += row.get("f_exceeded", 0)
        counts["workers_restarted"] += row.get("workers_restarted", 0)
        is_attack_idle = is_attack_idle and row.get("attackers") == []
    return {**counts, "attack_idle": is_attack_idle}


def caveats_of(summary: Mapping[str, Any]) -> list[Caveat]:
    return [caveat for caveat in CAVEATS if summary.get(caveat.field)]


def warnings_of(summary: Mapping[str, Any]) -> list[str]:
    return [
        caveat.warning.format(count=_shown(summary[caveat.field]), rounds=summary["rounds"])
        for caveat in caveats_of(summary)
    ]


def _shown(count: Any) -> str:
    return "; and ".join(map(str, count)) if isinstance(count, list) else str(count)
