"""`hydra/sweeper=optuna`: a search for settings, judged on validation data alone."""

import logging
import math
import shlex
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import islice
from statistics import fmean
from threading import Event
from typing import Any, Literal

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from byzlab.config.components import Node, build, locate
from byzlab.config.composition import SweepCell
from byzlab.config.grid import expand, parse
from byzlab.config.hydra_errors import missing_extra
from byzlab.config.ranges import PositiveCount
from byzlab.config.settings import settings_hash
from byzlab.errors import InputError
from byzlab.runs.display import shown
from byzlab.sweeps.cell_results import CellResult, Validation, validation_of
from byzlab.sweeps.sweepers import OwnSweeper

logger = logging.getLogger(__name__)

_HELD_OUT = "evaluation.validation=0.1"


class OptunaSweeper(OwnSweeper):
    """The same command makes the same trials, and so resumes from the runs that are stored."""

    def __init__(
        self,
        n_trials: PositiveCount,
        n_jobs: PositiveCount,
        sampler: Node,
        worst_over: list[str],
        params: dict[str, Any] | None,
        direction: Literal["maximize", "minimize"] | None,
    ) -> None:
        if find_spec("optuna") is None:
            raise missing_extra("hydra/sweeper=optuna", "tuning")
        self._trials, self._at_once, self._sampler = n_trials, n_jobs, sampler
        self._kept_whole, self._params, self._direction = ("seed", *worst_over), params, direction

    def sweep(self, arguments: list[str]) -> None:
        import optuna

        lines = [f"{key}={value}" for key, value in (self._params or {}).items()] + arguments
        overrides = {(o.key_or_group, o.package): o for o in map(parse, lines)}.values()
        space = [o for o in overrides if o.is_sweep_override() and not self._is_kept_whole(o)]
        fixed = [str(override.input_line) for override in overrides if override not in space]
        added = self._prepare(fixed, space)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(direction="maximize", sampler=self._built_sampler(space))
        # A sampler that has tried every value asks the study to stop, which only `optimize` allows.
        exhausted = Event()
        study.stop = exhausted.set  # type: ignore[method-assign]
        scored: list[tuple[Validation, list[str]]] = []
        for first in range(0, self._trials, self._at_once):
            if exhausted.is_set():
                break
            trials, chosen, grids = [], [], []
            for _ in range(min(self._at_once, self._trials - first)):
                trials.append(study.ask())
                values = [self._suggest(trials[-1], override) for override in space]
                grids.append(self._cells([*fixed, *added, *values]))
                # A parameter that the chosen option lacks has had no effect.
                chosen.append([v for v in values if any(v in c.overrides for c in grids[-1])])
            endings = iter(self._task.run([c for grid in grids for c in grid], is_shown=False))
            for trial, values, grid in zip(trials, chosen, grids, strict=True):
                outcome = self._judge(grid, list(islice(endings, len(grid))))
                if isinstance(outcome, CellResult):
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                    print(
                        f"{outcome.status}: {shlex.join(values)}: {outcome.error}", file=sys.stderr
                    )
                else:
                    study.tell(trial, _merit(outcome))
                    scored.append((outcome, values))
                print(self._line(trial.number, outcome, values), flush=True)
        if scored:
            best, values = max(scored, key=lambda pair: _merit(pair[0]))
            print(f"best validation {best.name} {_shown(best)}: {shlex.join(values)}")

    def _built_sampler(self, space: list[Override]) -> Any:
        """Build the sampler. A `GridSampler` searches the values that the overrides list."""
        from optuna.samplers import GridSampler

        where = "hydra.sweeper.sampler"
        if locate(self._sampler, where) is not GridSampler:
            return build(self._sampler, where)
        grid: dict[str, Sequence[Any]] = {}
        for override in space:
            if override.is_interval_sweep():
                raise InputError(f"a grid needs a list or a range, not {override.input_line}")
            choices = self._choices(override)
            grid[override.get_key_element()] = (
                range(len(choices)) if _is_ordered(override) else choices
            )
        return build(self._sampler, where, search_space=grid)

    def _is_kept_whole(self, override: Override) -> bool:
        """Whether each trial runs all its values: a search over attacks would pick the weakest."""
        path = (override.package or override.key_or_group).replace("/", ".")
        names = f"{override.key_or_group}.", f"{path}."
        return any(name.startswith(f"{key}.") for name in names for key in self._kept_whole)

    def _prepare(self, fixed: list[str], space: list[Override]) -> list[str]:
        """Refuse a mistyped key before any trial, and return the validation override if needed."""
        if not space:
            raise InputError(
                "there is nothing to tune: give a setting a range, as in "
                "'aggregator.tau=interval(0.1,10)'"
            )
        for override in space:
            values: Any = override.value()
            if override.is_interval_sweep():
                is_log = "log" in values.tags
                if values.start > values.end or (is_log and values.start <= 0):
                    need = "a start above 0 and " * is_log + "an end that is no lower"
                    raise InputError(f"{override.input_line} needs {need}")
        samples = [self._sample(override) for override in space]
        cells = self._task.composer.retyped([*fixed, *samples]).sweep()
        if all(cell.config["evaluation"]["validation"] for cell in cells):
            return []
        if any(parse(x).key_or_group == "evaluation.validation" for x in (*fixed, *samples)):
            raise InputError("tuning never sees the test set: set evaluation.validation above 0")
        logger.info("tuning with %s, since it never sees the test set", _HELD_OUT)
        return [_HELD_OUT]

    def _sample(self, override: Override) -> str:
        """An override to check the config with: all of a group's options, or else one value."""
        if isinstance(values := override.value(), IntervalSweep):
            return f"{override.get_key_element()}={values.start}"
        is_group = bool(self._task.composer.options(override.key_or_group))
        return str(override.input_line) if is_group else self._choices(override)[0]

    def _choices(self, override: Override) -> list[str]:
        return [str(one.input_line) for (one,) in expand([override], self._task.composer.loader)]

    def _suggest(self, trial: Any, override: Override) -> str:
        key = override.get_key_element()
        values: Any = override.value()
        if override.is_interval_sweep():
            low, high, log = values.start, values.end, "log" in values.tags
            if isinstance(low, int) and isinstance(high, int):
                return f"{key}={trial.suggest_int(key, low, high, log=log)}"
            return f"{key}={_legible(trial.suggest_float(key, low, high, log=log), low, high)}"
        choices = self._choices(override)
        if _is_ordered(override):
            return choices[trial.suggest_int(key, 0, len(choices) - 1)]
        return str(trial.suggest_categorical(key, choices))

    def _cells(self, lines: list[str]) -> list[SweepCell]:
        return self._task.composer.retyped(lines).sweep(is_whole=False)

    def _judge(
        self, cells: Sequence[SweepCell], endings: Sequence[CellResult]
    ) -> Validation | CellResult:
        """The mean over seeds, and the worst over all else; or why the trial has no score."""
        if failure := next((ending for ending in endings if ending.error), None):
            return failure
        by_setting = defaultdict(list)
        for cell, ending in zip(cells, endings, strict=True):
            score = validation_of(cell.config, ending)
            assert score is not None
            by_setting[settings_hash(cell.config | {"seed": 0})].append(score)
        means = [s[0]._replace(value=fmean(x.value for x in s)) for s in by_setting.values()]
        right = "maximize" if means[0].higher_is_better else "minimize"
        if self._direction not in (None, right):
            raise InputError(f"hydra.sweeper.direction must be {right} for {means[0].name}")
        return min(means, key=_merit)

    def _line(self, number: int, outcome: Validation | CellResult, values: list[str]) -> str:
        total = str(self._trials)
        result = outcome.status if isinstance(outcome, CellResult) else _shown(outcome)
        return f"trial {number + 1:>{len(total)}}/{total} {result:>8}  {shlex.join(values)}"


def _is_ordered(override: Override) -> bool:
    """Whether neighbouring values are alike."""
    return isinstance(values := override.value(), RangeSweep) and not values.shuffle


def _legible(value: float, low: float, high: float) -> float:
    """To four digits, unless the interval is too narrow for that."""
    rounded = float(f"{value:.4g}")
    is_near = abs(rounded - value) < (high - low) / 100
    return rounded if is_near and low <= rounded <= high else value


def _merit(score: Validation) -> float:
    return score.value if score.higher_is_better else -score.value


def _shown(score: Validation) -> str:
    return shown(score.name, score.value) if math.isfinite(score.value) else "diverged"
