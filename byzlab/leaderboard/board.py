"""A board's definition: one threat model, and how every rule is tuned and attacked under it."""

import shlex
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from byzlab.auditing.ruin import NEAR_CHANCE
from byzlab.config.documents import check_yaml
from byzlab.config.settings import digest
from byzlab.errors import InputError, unknown

SHIPPED = Path(__file__).with_name("boards")

_UNPOISONED = "success.unpoisoned=true"  # Without it, all of the success would count as a gain.
_NO_PART_OF_A_ROW = {
    *("about", "path", "rules", "compositions", "references"),
    *("most_root_samples", "least_accuracy"),
}


def _split(text: object) -> object:
    return shlex.split(text) if isinstance(text, str) else text


# A file may give them as they are typed, in one string.
Overrides = Annotated[tuple[str, ...], BeforeValidator(_split)]
Wave = Annotated[list[str], Field(min_length=1)]
Waves = Annotated[list[Wave], Field(min_length=1)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Federation(Record):
    overrides: Overrides
    chance: Annotated[float, Field(ge=0, lt=1)]  # the accuracy of the best constant answer
    backdoors: list[Wave] = []
    breakdown: list[str] = []  # the attacks for other numbers of attackers
    costly: list[str] = []  # as in `Lineup`

    def is_chance(self, accuracy: float) -> bool:
        return accuracy <= self.chance + NEAR_CHANCE

    def floored(self, accuracy: float) -> float:
        """Attacks stop at chance, so nothing is known of the order below it."""
        return self.chance if self.is_chance(accuracy) else accuracy


class Tuning(Record):
    seed: int | Annotated[list[int], Field(min_length=1)]
    probes: list[Wave] = []
    variants: dict[str, Overrides] = {}
    # Lengths of the server's step, in honest mean updates. Variants are compared at the first.
    steps: list[Annotated[float, Field(gt=0)]] = []

    @property
    def seeds(self) -> list[int]:
        return [self.seed] if isinstance(self.seed, int) else self.seed


class Board(Record):
    """The attacks go by their names under `attacks`."""

    version: int
    about: str = ""
    rules: list[str] | None = None  # None: all the shipped ones that suit it
    compositions: dict[str, Overrides] = {}  # further rows, each a whole defence
    references: dict[str, Overrides] = {}  # rows that no attack is run against
    most_root_samples: Annotated[int, Field(ge=0)] | None = None
    least_accuracy: Annotated[float, Field(ge=0, lt=1)] = 0  # that earns a tier, with no attack
    seeds: Annotated[list[int], Field(min_length=2)]
    federations: Annotated[dict[str, Federation], Field(min_length=1)]
    attacks: dict[str, Overrides]
    # audit: all that an audit tries, in the audit's own way. backdoors: the federations' backdoors
    # alone, and the rows are ranked by what those gain.
    waves: Waves | Literal["audit", "backdoors"]
    confirmed: Annotated[int, Field(ge=1)] | None = None  # as in `Lineup`
    tuning: Tuning
    path: Path

    @classmethod
    def read(cls, name: str) -> Self:
        """A shipped board by its name, or any by the path of its YAML file."""
        path = Path(name).expanduser()
        if path.suffix.lower() not in (".yaml", ".yml"):
            if name not in shipped_boards():
                raise unknown("board", name, shipped_boards())
            path = SHIPPED / f"{name}.yaml"
        try:
            check_yaml(text := path.read_bytes())
            if not isinstance(fields := yaml.safe_load(text), dict):
                raise ValueError("it must be a mapping of settings")
            return cls.model_validate(fields | {"path": path})
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"cannot read the board {path}: {reason(error)}") from error

    @model_validator(mode="after")
    def _check(self) -> Self:
        federations = self.federations.values()
        extras = (wave for f in federations for wave in (*f.backdoors, f.breakdown, f.costly))
        if (self.confirmed is None) != isinstance(self.waves, str):
            raise ValueError("`confirmed` goes with a list of waves, and only with one")
        for name, federation in self.federations.items() if self.ranks_backdoors else ():
            if not federation.backdoors or federation.breakdown or federation.costly:
                raise ValueError(
                    f"with `waves: backdoors`, {name} has backdoors, and no breakdown or costly"
                )
        for wave in (*self.listed_waves, *self.tuning.probes, *extras):
            for attack in set(wave) - set(self.attacks):
                raise unknown("attack", attack, self.attacks)
        for federation in federations:
            for attack in chain(*federation.backdoors):
                if _UNPOISONED not in map(str.lower, self.attacks[attack]):
                    raise ValueError(f"{attack} is listed as a backdoor, so it needs {_UNPOISONED}")
        if len(set(seeds := [*self.seeds, *self.tuning.seeds])) < len(seeds):
            raise ValueError("the seeds must differ from each other, and from tuning.seed")
        return self

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def listed_waves(self) -> list[Wave]:
        return [] if isinstance(self.waves, str) else self.waves

    @property
    def ranks_backdoors(self) -> bool:
        return self.waves == "backdoors"

    @property
    def has_a_graph(self) -> bool:
        lines = (line for federation in self.federations.values() for line in federation.overrides)
        return any(line.startswith("topology=") and line != "topology=none" for line in lines)

    @property
    def plain_attacks(self) -> list[Overrides]:
        """The first that it lists, for where one attack is as good as another."""
        backdoors = (wave for f in self.federations.values() for wave in f.backdoors)
        names = chain(*self.tuning.probes, *self.listed_waves, *backdoors)
        return [self.attacks[name] for name in islice(names, 1)]

    @property
    def is_shipped(self) -> bool:
        return self.path.resolve().parent == SHIPPED.resolve()

    @property
    def fingerprint(self) -> str:
        """Of all that a row's numbers rest on."""
        fields = self.model_dump(mode="json", exclude=_NO_PART_OF_A_ROW)
        if not self.tuning.steps:
            del fields["tuning"]["steps"]
        for federation in fields["federations"].values():
            if not federation["costly"]:
                del federation["costly"]
        return digest(fields)[:12]

    def lines_of(self, waves: Iterable[Iterable[str]]) -> list[list[Overrides]]:
        return [[self.attacks[name] for name in wave] for wave in waves]

    def name_of(self, attack: Overrides) -> str:
        """An attack that the board doesn't name goes by its overrides."""
        named = (name for name, lines in self.attacks.items() if lines == attack)
        short = shlex.join(attack).removeprefix("attack=") or "none"
        return next(named, f"attack={short}" if short in self.attacks else short)

    def attack_named(self, name: str) -> Overrides:
        if name in self.attacks or name == "none":
            return self.attacks.get(name, ())
        return tuple(shlex.split("attack=" + name.removeprefix("attack=")))

    def command(self, federation: str, defence: Overrides, attack: str, folder: str | None) -> str:
        """It replays an attack on every seed. `folder` holds the user's own options."""
        own = [] if folder is None else ["--config-dir", folder]
        lines = *defence, *self.federations[federation].overrides, *self.attack_named(attack)
        seeds = "seed=" + ",".join(map(str, self.seeds))
        return shlex.join(["byzlab", *own, "-m", *lines, seeds])


def shipped_boards() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def reason(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return getattr(error, "strerror", None) or str(error)
    first = error.errors()[0]
    place, text = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    return f"{place}: {text}" if place else text
