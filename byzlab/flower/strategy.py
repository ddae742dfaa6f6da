"""A Flower strategy that runs our round: select, instruct, validate, defend, apply."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, Protocol

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy
from torch import Tensor, nn

from byzlab.config.components import Node, call
from byzlab.core.history import History
from byzlab.core.judgement import Context, Outcome, cohort_f
from byzlab.core.layout import ModelState
from byzlab.core.pool import DefenceLike
from byzlab.core.randomness import Keys
from byzlab.core.tasks import Instruction
from byzlab.core.updates import Updates
from byzlab.errors import InputError, TooFewRows
from byzlab.flower import messages
from byzlab.flower.messages import logger
from byzlab.flower.model import GlobalModel
from byzlab.flower.probe import NodeProbe
from byzlab.flower.roster import Roster
from byzlab.flower.settings import Settings, option
from byzlab.instructions.base import Briefing, Policy
from byzlab.selection.base import Selector

_INSTRUCTION_KEYS = frozenset(field.name for field in fields(Instruction))


class Defence(DefenceLike, Protocol):
    """What `aggregators.create` returns."""

    rule: Any


class RobustStrategy(Strategy):
    """Any defence, selector and instruction policy, on Flower's Message API.

    `model` only describes the arrays. `train_root(model, instruction)` trains a copy of the global
    model on the server's own data, for a rule with a root set. `settings` are those of `Settings`.
    """

    def __init__(
        self,
        model: nn.Module,
        defence: Defence,
        *,
        selection: str | Node | Selector = "uniform",
        instructions: str | Node | Policy = "constant",
        train_root: Callable[[nn.Module, Instruction], object] | None = None,
        **settings: Any,
    ) -> None:
        self.rounds: int | None = None  # `start` sets it, for policies with a schedule
        self._settings: Settings = call(Settings, settings, "")
        self._selector: Selector = option("selection", selection)
        self._policy: Policy = option("instructions", instructions)
        self._defence, self._train_root = defence, train_root
        self._check_parts()
        self._model = GlobalModel(model)
        self._keys = Keys(self._settings.seed)
        self._history = History(self._settings.window, defence.histories)
        self._roster = Roster(
            self._settings.num_clients, self._settings.node_ids, self._settings.query_timeout
        )
        self._reported_losses: dict[int, float] = {}
        # Of the round in progress:
        self._nodes: dict[int, int] = {}
        self._draws: Counter[int] = Counter()
        self._root_delta: Tensor | None = None

    def start(
        self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, *args: Any, **kw: Any
    ) -> Result:
        self.rounds = num_rounds
        return super().start(grid, initial_arrays, num_rounds, *args, **kw)

    def summary(self) -> None:
        parts = (self._defence.rule, self._selector, self._policy)
        names = ", ".join(type(part).__name__ for part in parts)
        logger.info("\t└──> %s, f = %d, %s", names, self._defence.f, self._settings)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """`config` holds the default instruction; each client gets it with its own in place."""
        if self.rounds is None:
            raise InputError("set strategy.rounds when another strategy wraps this one")
        settings = self._settings
        given = {key: value for key, value in config.items() if key in _INSTRUCTION_KEYS}
        shared = {key: value for key, value in config.items() if key not in _INSTRUCTION_KEYS}
        default: Instruction = call(Instruction, given, "train_config")
        self._model.load(arrays)
        self._gather(grid, server_round)
        probe = NodeProbe(
            grid,
            self._nodes,
            server_round,
            arrays,
            default.batch_size,
            settings,
            self._reported_losses,
        )
        self._draws = self._select(probe)
        if not self._draws:
            return []
        cohort = sorted(self._draws)
        instructions = self._policy.instruct(
            Briefing(server_round, self.rounds, cohort, default, probe)
        )
        if (train_root := self._train_root) is not None:
            self._root_delta = self._model.delta_from(lambda model: train_root(model, default))
        configs = {client: shared | _as_config(instructions[client]) for client in cohort}
        return self._messages(MessageType.TRAIN, server_round, arrays, configs)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """A round with too few valid replies for the defence leaves the model as it was."""
        answers = self._answers(replies, self._draws, "training")
        updates = self._updates(answers)
        context = self._context(server_round, len(updates))
        state = self._model.state
        report: dict[str, Any] = {
            "selected": sorted(self._draws.elements()),
            "missing": sorted(self._draws.keys() - answers.keys()),
            "f": context.f,
        }
        try:
            outcome = self._defence.step(updates, context)
        except TooFewRows as error:
            logger.warning("Round %d is skipped: %s", server_round, error)
            report |= {"skipped": 1, "excluded": list(answers)}
        else:
            weights = state.weights.add(outcome.delta, alpha=self._settings.server_lr)
            state = ModelState(weights, outcome.buffers)
            report |= {"skipped": 0, **_judgements(outcome, report["selected"])}
        metrics = MetricRecord({**messages.median_metrics(answers), **report})
        return self._model.arrays(state), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        if self._settings.evaluate:
            configs = {client: dict(config) for client in self._nodes}
            return self._messages(MessageType.EVALUATE, server_round, arrays, configs)
        if config:
            raise InputError("evaluate_config has no effect unless evaluate=True")
        return []

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if not self._settings.evaluate:
            return None
        answers = self._answers(replies, self._nodes, "evaluation")
        return MetricRecord({**messages.median_metrics(answers)})

    def _check_parts(self) -> None:
        settings, defence = self._settings, self._defence
        if not hasattr(defence, "rule"):
            raise InputError(f"defence must come from aggregators.create, not be {defence!r}")
        rule = type(defence.rule).__name__
        if defence.rule.root_size and self._train_root is None:
            raise InputError(f"{rule} needs the server's own update: pass train_root=")
        if self._train_root is not None and not defence.rule.root_size:
            raise InputError(f"{rule} has no root set, so train_root would have no effect")
        settings.check_count("f", defence.f)
        self._selector.check(settings.num_clients, settings.cohort_size)
        self._policy.check(range(settings.num_clients))
        defence.check(settings.cohort_size, self._cohort_f(settings.cohort_size))

    def _gather(self, grid: Grid, server_round: int) -> None:
        is_first, settings = server_round == 1, self._settings
        count = (settings.wait_for or settings.num_clients) if is_first else 1
        self._nodes = self._roster.gather(grid, count)
        if is_first and not self._nodes:
            raise self._roster.explain_absence()

    def _select(self, probe: NodeProbe) -> Counter[int]:
        available = list(self._nodes)
        if not available:
            return Counter()
        count = min(self._settings.cohort_size, len(available))
        rng = self._keys.rng("selection", probe.round)
        draws = Counter(map(int, self._selector.select(available, count, probe, rng)))
        if absent := draws.keys() - self._nodes.keys():
            raise InputError(f"the selector chose client {min(absent)}, which is not available")
        return draws

    def _messages(
        self, kind: str, server_round: int, arrays: ArrayRecord, configs: Mapping[int, Node]
    ) -> list[Message]:
        def content(config: Node) -> RecordDict:
            record = ConfigRecord({**config, messages.ROUND: server_round})
            return RecordDict({messages.ARRAYS: arrays, messages.CONFIG: record})

        return [Message(content(config), self._nodes[c], kind) for c, config in configs.items()]

    def _answers(
        self, replies: Iterable[Message], asked: Iterable[int], task: str
    ) -> dict[int, RecordDict]:
        """By client id, in order."""
        clients = {self._nodes[client]: client for client in sorted(asked)}
        by_node = messages.contents(replies, clients, task)
        return {client: by_node[node] for node, client in clients.items() if node in by_node}

    def _updates(self, answers: Mapping[int, RecordDict]) -> Updates:
        settings = self._settings
        sizes = [messages.number(a, messages.SIZE, settings.size_cap) for a in answers.values()]
        losses = [messages.number(a, messages.LOSS, settings.loss_cap) for a in answers.values()]
        self._reported_losses.update(zip(answers, losses, strict=True))
        multipliers = [float(self._draws[client]) for client in answers]
        return self._model.updates(answers, sizes=sizes, losses=losses, multipliers=multipliers)

    def _cohort_f(self, n: int) -> int:
        return cohort_f(self._defence.f, n, self._settings.num_clients)

    def _context(self, server_round: int, n: int) -> Context:
        return Context(
            server_round,
            self._cohort_f(n),
            self._history,
            self._keys.branch("defence"),
            weights=self._model.state.weights,
            layout=self._model.layout,
            root_delta=self._root_delta,
            drawn_by_size=self._selector.drawn_by_size,
        )


def _as_config(instruction: Instruction) -> dict[str, Any]:
    """A ConfigRecord holds neither None nor NumPy's scalars."""
    return {k: np.asarray(v).item() for k, v in vars(instruction).items() if v is not None}


def _judgements(outcome: Outcome, selected: list[int]) -> dict[str, list[Any]]:
    """The outcome as a MetricRecord can hold it: lists of numbers."""
    lists: dict[str, list[Any]] = defaultdict(list)
    lists |= {"dropped": outcome.dropped, "excluded": outcome.excluded}
    if outcome.weights is not None:
        lists["weights"] = [outcome.weights.get(client, 0.0) for client in sorted(set(selected))]
    for client, verdict in sorted((outcome.verdicts or {}).items()):
        lists[f"verdict-{verdict}"].append(client)
    return lists
