"""What an audit was asked for: a defence, and the federation that it is tried in."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

from omegaconf import DictConfig

from byzlab.auditing.ruin import Scale
from byzlab.config.components import parameters_of
from byzlab.config.composition import Composer, Config, SweepCell, compose_config
from byzlab.config.grid import parse
from byzlab.config.hydra_errors import plain_errors
from byzlab.config.options import DEFENCE_GROUPS
from byzlab.core.doubles import set_apart
from byzlab.errors import InputError
from byzlab.runs.assembly import assemble
from byzlab.runs.simulation import Simulation
from byzlab.store.sources import users_code
from byzlab.topology.settings import is_gossip

Lines = tuple[str, ...]

_SEEDS = (0, 1, 2)
_ATTACKERS_SHARE = 0.2
_SMALL_ROUND = 250_000  # numbers in its updates
_RESULTS_DIR = "results/audit"
_EXPERIMENT = {"name": "audited", "report": {"cols": [*DEFENCE_GROUPS]}}
# What a description has already said, or has no need to.
_UNSAID = (
    "partition",
    "num_clients",
    "num_byzantine",
    "rounds",
    "results_dir",
    "data_dir",
    "progress",
)


def key_of(line: str) -> str:
    """The first part of an override's key."""
    return parse(line).key_or_group.replace("/", ".").partition(".")[0]


@dataclass(frozen=True)
class AuditSetup:
    """All of these but the seeds are overrides."""

    defence: Lines
    federation: Lines
    storage: Lines  # where the results go, if the user hasn't said
    launcher: Lines
    seeds: tuple[int, ...]
    config_dir: str | Path | None
    clients: int
    attackers: int
    scale: Scale
    is_small: bool  # The model is a plain stack of dense layers, and a round has few numbers.
    _compose: Callable[[Lines], Config] = field(repr=False, compare=False)
    _hydra: Callable[[Lines], DictConfig] = field(repr=False, compare=False)
    details: Path | None = None

    @classmethod
    def read(cls, overrides: Sequence[str], config_dir: str | Path | None) -> Self:
        """A setting that can't be run is refused here, before anything is written."""
        if isinstance(overrides, str):
            raise InputError(f"overrides must be a list of strings, such as {overrides.split()}")
        with plain_errors():
            lines = [str(o.input_line) for o in Composer(overrides, config_dir).typed]

        def under(*keys: str) -> Lines:
            return tuple(line for line in lines if key_of(line) in keys)

        if chosen := under("attack", "scenario"):
            raise InputError(
                f"an audit of a defence chooses the attacks itself: leave out {chosen[0]}, or use "
                "byzlab.audit_attack"
            )
        defence, launcher, seeding = under(*DEFENCE_GROUPS), under("hydra"), under("seed")
        federation = tuple(x for x in lines if x not in (*defence, *launcher, *seeding))
        with plain_errors():
            if swept := [x for x in (*defence, *federation) if parse(x).is_sweep_override()]:
                raise InputError(f"{swept[0]} gives several values: an audit sweeps only seed")
            seeds = [cell.config["seed"] for cell in Composer(seeding, None).sweep()]
        seeds = seeds if seeding else list(_SEEDS)
        config = compose_config([*defence, *federation, f"seed={seeds[0]}"], config_dir)
        if config["attack"]["name"] != "none" or config["scenario"]["name"] != "none":
            raise InputError("an audit chooses the attacks itself, but this experiment names one")
        with assembled(config) as simulation:
            derived, scale, is_small = simulation.config, _scale(simulation), _is_small(simulation)
        clients, attackers = derived["num_clients"], derived["num_byzantine"]
        if not attackers and under("num_byzantine"):
            raise InputError("an audit needs attackers: set num_byzantine above 0, or leave it out")
        if config["num_fake"]:
            raise InputError("an audit's attackers need data of their own: leave out num_fake")
        if not attackers:
            attackers = max(1, int(_ATTACKERS_SHARE * clients))
            federation += (f"num_byzantine={attackers}",)
        if is_gossip(config["topology"]):  # The audit has one run of its own for the floor.
            federation += ("topology.floor=false",)
        storage = () if under("results_dir") else (f"results_dir={_RESULTS_DIR}",)
        compose = cache(partial(compose_config, config_dir=config_dir))
        hydra = cache(partial(_hydra_settings, config_dir=config_dir))
        known = tuple(seeds), config_dir, clients, attackers, scale, is_small, compose, hydra
        setting = cls(defence, federation, storage, launcher, *known)
        # Where a seed's attackers cut the graph, every attack would be passed over as unfit.
        for seed in seeds if setting.is_gossip else ():
            with assembled(setting.cell(("attack=free_rider",), seed).config):
                pass
        with assembled(setting.cell((), seeds[0]).config):  # The rule may refuse so many attackers.
            return setting

    @property
    def is_gossip(self) -> bool:
        return is_gossip(self.cell((), self.seeds[0]).config["topology"])

    @property
    def asks_clients(self) -> bool:
        """Whether the defence has clients validate models."""
        with assembled(self.cell((), self.seeds[0]).config) as simulation:
            return simulation.server.defence.needs.asks_clients

    def describe(self) -> str:
        """The federation in words, and then the other overrides that it was given."""
        config = self.cell((), self.seeds[0]).config
        own = {key: value for key, value in parameters_of(config["partition"]).items() if value}
        partition = ", ".join(f"{key}={value}" for key, value in own.items())
        said = (x for x in self.federation if x != "topology.floor=false")
        given = (x for x in said if key_of(x) not in _UNSAID)
        parts = [
            config["dataset"]["name"],
            config["model"]["name"],
            f"{config['partition']['name']} partition" + f" ({partition})" * bool(own),
            f"{self.attackers} of {self.clients} clients attack",
            f"{config['rounds']} rounds",
            f"seed={','.join(map(str, self.seeds))}",
        ]
        return ", ".join([*parts, *(x for x in given if not x.startswith(("dataset=", "model=")))])

    def with_defence(self, defence: Lines) -> Self:
        return replace(self, defence=defence)

    def in_details(self) -> Self:
        """For runs that have no place in the table of attacks: a report passes over these."""
        folder = Path(str(self.cell((), self.seeds[0]).config["results_dir"]))
        return replace(self, details=folder / ".details")

    def with_attackers(self, count: int, f: int | None) -> Self:
        kept = (x for x in self.federation if key_of(x) not in ("num_byzantine", "f"))
        federation = (*kept, f"num_byzantine={count}", f"f={'null' if f is None else f}")
        if self.is_gossip and count != self.attackers:
            federation += ("topology.attackers=null", "topology.allow_disconnected=true")
        return replace(self, federation=federation, attackers=count)

    def cell(self, attack: Lines, seed: int) -> SweepCell:
        """Hydra is slow, so an attack is composed once, and serves every defence."""
        common = (*self.federation, *self.storage, f"seed={seed}")
        bare, attacked = self._compose(common), self._compose((*common, *attack))
        changes = {key: value for key, value in attacked.items() if value != bare.get(key)}
        config = self._compose((*self.defence, *common)) | changes
        config |= {"experiment": deepcopy(_EXPERIMENT), "continuation_mb": 0}
        if self.scale.metric.startswith("personal_"):
            config["experiment"]["report"]["metric"] = self.scale.metric
        if self.details is not None:
            config["results_dir"] = str(self.details)
        return SweepCell((*self.defence, *common, *attack), config)

    def hydra(self) -> DictConfig:
        """A copy of the `hydra` node, since launching writes to it."""
        return deepcopy(self._hydra(self.launcher))

    def command(self, attack: Lines, seeds: Sequence[int]) -> str:
        folder = [] if self.config_dir is None else ["--config-dir", str(self.config_dir)]
        sweep, seeding = ["-m"] * (len(seeds) > 1), "seed=" + ",".join(map(str, seeds))
        lines = *self.defence, *self.federation, *attack, seeding
        return shlex.join(["byzlab", *folder, *sweep, *lines])


@contextmanager
def assembled(config: Config) -> Iterator[Simulation]:
    """A run to look at in this process, of which workers that start later inherit nothing."""
    with set_apart(*users_code(config)).acting(), closing(assemble(config)) as simulation:
        yield simulation


def _scale(simulation: Simulation) -> Scale:
    """Where clients use personal models, an attack is judged by what it does to those."""
    workload, objective = simulation.workload, simulation.workload.objective
    is_beside = simulation.population.is_personalised and simulation.has_global_model
    if objective.declarations()[objective.headline].higher_is_better is None:
        raise InputError(
            f"a worst case needs to know which way {objective.headline} is better: "
            f"set {type(objective).__name__}.higher_is_better"
        )
    sign, destroyed = 1 if objective.higher_is_better else -1, objective.when_diverged()
    chance = objective.at_chance(workload.data.dataset.test.labels)
    metric = "personal_" * is_beside + objective.headline
    return Scale(metric, sign, -sign * math.inf if destroyed is None else destroyed, chance)


def _is_small(simulation: Simulation) -> bool:
    workload, config = simulation.workload, simulation.config
    weights = sum(p.numel() for p in workload.model.parameters() if p.requires_grad)
    cohort = config["per_round"] or config["num_clients"]
    return workload.traits.dense is not None and cohort * weights <= _SMALL_ROUND


def _hydra_settings(launcher: Lines, config_dir: str | Path | None) -> DictConfig:
    with plain_errors():
        return Composer(launcher, config_dir).hydra_settings()
