"""The names in messages, and the reading of replies that may hold anything."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from math import isfinite, nan
from statistics import median

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

# Record and metric names are those of Flower's own strategies, so that existing apps fit.
ARRAYS, CONFIG, METRICS = "arrays", "config", "metrics"
ROUND, SIZE, LOSS = "server-round", "num-examples", "train_loss"
CLIENT_ID = "partition-id"
ID_QUERY, SIZE_QUERY, LOSS_QUERY = "client_id", "size", "loss"

logger = logging.getLogger("flwr")  # the one that `flwr run --stream` shows


def ask(
    grid: Grid, query: str, content: RecordDict, nodes: Collection[int], timeout: float
) -> dict[int, RecordDict]:
    """The answers to one query, by node id."""
    if not nodes:
        return {}
    messages = [Message(content, node, f"query.{query}") for node in nodes]
    return contents(grid.send_and_receive(messages, timeout=timeout), nodes, f"{query} query")


def contents(
    replies: Iterable[Message], nodes: Collection[int], task: str
) -> dict[int, RecordDict]:
    """What each of these nodes sent back. One that failed or was silent is logged and left out."""
    answers: dict[int, RecordDict] = {}
    failures = dict.fromkeys(nodes, "no reply")
    for reply in replies:
        node = reply.metadata.src_node_id
        if node not in failures:  # The SuperLink answers for a lost node, under its own id.
            continue
        if reply.has_error():
            failures[node] = reply.error.reason or f"error {reply.error.code}"
        else:
            answers[node] = reply.content
            del failures[node]
    for node, reason in failures.items():
        logger.warning("Node %d failed the %s: %.500r", node, task, reason)
    return answers


def numbers(content: RecordDict) -> dict[str, float]:
    """A reply's finite scalar metrics."""
    return {
        name: float(value)
        for record in content.metric_records.values()
        for name, value in record.items()
        if not isinstance(value, list) and isfinite(value)
    }


def number(content: RecordDict, name: str) -> float:
    """One metric; NaN if it is missing or not finite."""
    return numbers(content).get(name, nan)


def median_metrics(answers: Mapping[int, RecordDict]) -> dict[str, float]:
    """The median of each metric that most nodes report: a minority can't invent or bend one."""
    reports = defaultdict(list)
    for content in answers.values():
        for name, value in numbers(content).items():
            reports[name].append(value)
    return {name: median(v) for name, v in reports.items() if 2 * len(v) > len(answers)}
