"""A Flower strategy in which byzlab's own `Server` runs each round."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy
from torch import Tensor, nn

from byzlab import Server
from byzlab.config.components import Node, call
from byzlab.config.settings import ServerSettings
from byzlab.core.layout import ModelState
from byzlab.core.randomness import Keys
from byzlab.core.run_length import RunLength
from byzlab.core.tasks import Instruction
from byzlab.data.dataset import Split
from byzlab.engines.function import ModelFunction, Samples
from byzlab.errors import InputError
from byzlab.flower import records
from byzlab.flower.host import NodeHost
from byzlab.flower.model import GlobalModel
from byzlab.flower.nodes import NodeDirectory
from byzlab.flower.records import logger
from byzlab.flower.settings import StrategySettings, option
from byzlab.instructions.base import Policy
from byzlab.objectives import Classification, Objective
from byzlab.protocol.collection import Collection
from byzlab.protocol.plan import Plan, Root, RoundReport
from byzlab.protocol.pool import Pool
from byzlab.protocol.schedules import Synchronous
from byzlab.protocol.transport import InProcess
from byzlab.selection.base import Selector

if TYPE_CHECKING:
    from aggregators import Defence

_INSTRUCTION_KEYS = frozenset(field.name for field in fields(Instruction))


class RobustStrategy(Strategy):
    """Any defence, selector and instruction policy, on Flower's Message API.

    `model` describes the arrays, and is what a rule runs. A rule with a root set needs `root_data`,
    the server's own (inputs, labels), or `train_root(model, instruction)`, which trains a copy of
    the global model on them. `settings` are those of `StrategySettings`.
    """

    def __init__(
        self,
        model: nn.Module,
        defence: "Defence",
        *,
        selection: str | Node | Selector = "uniform",
        instructions: str | Node | Policy = "constant",
        train_root: Callable[[nn.Module, Instruction], object] | None = None,
        root_data: Samples | None = None,
        objective: Objective | None = None,
        **settings: Any,
    ) -> None:
        self.rounds: int | None = None  # `start` sets it, for policies with a schedule
        self._settings: StrategySettings = call(StrategySettings, settings, "")
        self._selector: Selector = option("selection", selection)
        self._policy: Policy = option("instructions", instructions)
        self._defence, self._train_root = defence, train_root
        self._root_data = Split(*root_data) if isinstance(root_data, tuple | list) else root_data
        self._check_parts()
        self._function = ModelFunction(deepcopy(model), objective or Classification())
        self._model = GlobalModel(model)
        self._host = NodeHost(self._model, self._settings.query_timeout)
        self._directory = NodeDirectory(
            self._settings.num_clients, self._settings.node_ids, self._settings.query_timeout
        )
        self._server = self._new_server()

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
        """`config` holds the default instruction, which each client's own values override."""
        if self.rounds is None:
            raise InputError("set strategy.rounds when another strategy wraps this one")
        given = {key: value for key, value in config.items() if key in _INSTRUCTION_KEYS}
        shared = {key: value for key, value in config.items() if key not in _INSTRUCTION_KEYS}
        default: Instruction = call(Instruction, given, "train_config")
        server = self._server
        server.plan = replace(
            server.plan, length=RunLength(self.rounds), default_instruction=default
        )
        server.round, server.model = server_round, self._model.load(arrays)
        self._host.open_round(grid, nodes := self._gather(grid, server_round))
        server.select_clients(nodes)
        if absent := set(server.selected_clients).difference(nodes):
            raise InputError(f"the selector chose client {min(absent)}, which is not available")
        if not (tasks := server.dispatch(server.selected_clients, {})):
            return []
        configs = {task.client: shared | _as_config(task.instruction) for task in tasks}
        sent = self._model.arrays(tasks[0].start)
        return self._messages(MessageType.TRAIN, server_round, sent, configs)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """A round with too few valid replies for the defence leaves the model as it was."""
        answers = self._answers(replies, self._server.selected_clients, "training")
        self._host.trained = answers
        self._server.collect()
        report = self._server.update_model()
        if report.skipped is not None:
            logger.warning("Round %d is skipped: %s", server_round, report.skipped)
        metrics = MetricRecord({**records.median_metrics(answers), **_as_metrics(report)})
        return self._model.arrays(self._server.model), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        if self._settings.evaluate:
            configs = {client: dict(config) for client in self._host.nodes}
            return self._messages(MessageType.EVALUATE, server_round, arrays, configs)
        if config:
            raise InputError("evaluate_config has no effect unless evaluate=True")
        return []

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if not self._settings.evaluate:
            return None
        answers = self._answers(replies, self._host.nodes, "evaluation")
        return MetricRecord({**records.median_metrics(answers)})

    def _check_parts(self) -> None:
        settings, defence = self._settings, self._defence
        if not hasattr(defence, "rule"):
            raise InputError(f"defence must come from aggregators.create, not be {defence!r}")
        rule = type(defence.rule).__name__
        has_root = self._train_root is not None or self._root_data is not None
        if defence.needs.needs_graph:
            raise InputError(f"{rule} is centred on a node's own model, and a server has none")
        if defence.needs.root_size and not has_root:
            raise InputError(f"{rule} needs the server's own data: pass train_root= or root_data=")
        if has_root and not defence.needs.root_size:
            raise InputError(f"{rule} has no root set, so train_root and root_data have no effect")
        if (
            defence.needs.root_size
            and not defence.needs.trains_root
            and self._train_root is not None
        ):
            raise InputError(f"{rule} doesn't train on its root set: pass root_data= alone")
        if defence.needs.budget is not None:
            raise InputError(f"{rule}'s sampling and accounting are not offered under Flower")
        if defence.needs.grouping is not None:
            raise InputError(f"{rule} keeps a model for each group, and a Flower strategy has one")
        if defence.needs.algorithm is not None:
            raise InputError(f"{rule} changes how clients train, which Flower's nodes decide")
        if defence.needs.asks_clients:
            raise InputError(f"{rule} has clients validate models, which Flower's nodes don't do")
        if defence.needs.places_model and settings.server_lr != 1:
            raise InputError(f"{rule} says where the model goes, so server_lr must be 1")
        settings.check_count("f", defence.f)

    def _new_server(self) -> Server:
        settings, count = self._settings, self._settings.num_clients
        caps = settings.size_cap, settings.loss_cap
        plan = Plan(
            ServerSettings(settings.server_lr, None, settings.window, *caps),
            length=RunLength(0),  # This and the instruction come with each round.
            participants=list(range(count)),
            per_round=settings.per_round or count,
            default_instruction=Instruction(lr=0, batch_size=1),
            layout=self._model.layout,
            keys=Keys(settings.seed),
            function=self._function,
        )
        pool = Pool(count, InProcess(self._host, count))
        parts = self._defence, self._selector, self._policy, Synchronous(plan), Collection()
        root = Root(self._root_data, None if self._train_root is None else self._root_delta)
        return Server(plan, self._model.initial, pool, *parts, root)

    def _root_delta(self, _: int, start: ModelState, instruction: Instruction) -> Tensor:
        train_root = self._train_root
        assert train_root is not None
        return self._model.delta_from(start, lambda model: train_root(model, instruction))

    def _gather(self, grid: Grid, server_round: int) -> dict[int, int]:
        is_first, settings = server_round == 1, self._settings
        count = (settings.wait_for or settings.num_clients) if is_first else 1
        nodes = self._directory.gather(grid, count)
        if is_first and not nodes:
            raise self._directory.explain_absence()
        return nodes

    def _messages(
        self, kind: str, server_round: int, arrays: ArrayRecord, configs: Mapping[int, Node]
    ) -> list[Message]:
        def content(config: Node) -> RecordDict:
            record = ConfigRecord({**config, records.ROUND: server_round})
            return RecordDict({records.ARRAYS: arrays, records.CONFIG: record})

        return [
            Message(content(config), self._host.nodes[c], kind) for c, config in configs.items()
        ]

    def _answers(
        self, replies: Iterable[Message], asked: Iterable[int], task: str
    ) -> dict[int, RecordDict]:
        """By client id, in order."""
        clients = {self._host.nodes[client]: client for client in sorted(asked)}
        by_node = records.contents(replies, clients, task)
        return {client: by_node[node] for node, client in clients.items() if node in by_node}


def _as_config(instruction: Instruction) -> dict[str, Any]:
    """A ConfigRecord holds neither None nor NumPy's scalars."""
    return {k: np.asarray(v).item() for k, v in vars(instruction).items() if v is not None}


def _as_metrics(report: RoundReport) -> dict[str, Any]:
    """The round as a MetricRecord can hold it: numbers, and lists of them."""
    metrics: dict[str, Any] = defaultdict(list)
    metrics |= {"selected": report.selected, "missing": report.notes.get("missing", [])}
    metrics |= {"f": report.f, "skipped": int(report.outcome is None)}
    for name, value in report.log.items():
        values = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
        if values.dtype.kind in "biuf" and values.ndim <= 1:
            metrics[f"defence-{name}"] = values.astype(float).tolist()
    if (outcome := report.outcome) is None:
        return metrics | {"excluded": report.updates.ids.tolist()}
    metrics |= {"dropped": outcome.dropped, "excluded": outcome.excluded}
    if outcome.weights is not None:
        metrics["weights"] = [outcome.weights.get(c, 0.0) for c in sorted(set(report.selected))]
    for client, verdict in sorted((outcome.verdicts or {}).items()):
        metrics[f"verdict-{verdict}"].append(client)
    return metrics
