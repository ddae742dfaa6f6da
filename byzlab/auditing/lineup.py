"""The attacks that an audit tries, and the baselines that it sets beside a defence."""

from byzlab.auditing.findings import SEARCH
from byzlab.auditing.procedure import Lineup
from byzlab.auditing.setup import AuditSetup, Lines
from byzlab.config.composition import Composer
from byzlab.config.options import option_names, option_node

MEAN: Lines = ("aggregator=mean",)
ORACLE: Lines = ("aggregator=oracle",)
BASELINES: tuple[Lines, ...] = (
    ("aggregator=median",),
    ("aggregator=multi_krum",),
    ("aggregator=trimmed_mean", "pre=nnm"),
)
_BY_MAJORITY: tuple[Lines, ...] = (("attack=sign_flip", "attack.scale=100"), ("attack=ipm",))
# Blatant forms that need no knowledge, so that the weakest attacker isn't underrated.
_BLATANT: tuple[Lines, ...] = (
    ("attack=sign_flip", "attack.scale=100"),
    ("attack=sign_flip", "attack.size_factor=1e6", "attack.loss_factor=1e-6"),
    ("attack=label_flip", "attack.size_factor=1e6", "attack.loss_factor=1e-6"),
)
_CONFIRMED = 5


def full_lineup(setup: AuditSetup) -> Lineup:
    quick, costly = options(setup)
    backdoors = [(*attack, "success.unpoisoned=true") for attack in costly]
    attacks = [*searches(setup), *quick]
    return Lineup([attacks], _CONFIRMED, [_BY_MAJORITY], [backdoors], is_thorough=True)


def searches(setup: AuditSetup) -> list[Lines]:
    """For the harm of one round, for harm that adds up, and after behaving for half of the run."""
    config = setup.cell((), setup.seeds[0]).config
    forms = [SEARCH, (*SEARCH, "attack.horizon=5")]
    if config["rounds"] >= 4:
        forms.append((*SEARCH, f"attack.start={config['rounds'] // 2 + 1}"))
    if config["selection"]["name"] != "uniform":  # so that the attackers get themselves selected
        forms.append((*SEARCH, "attack.size_factor=1e3", "attack.loss_factor=1e3"))
    return forms


def options(setup: AuditSetup) -> tuple[list[Lines], list[Lines]]:
    """The options of `attack`, with the user's own: the quick ones, and the costly backdoors."""
    quick, costly = list(_BLATANT), list[Lines]()
    for name in Composer((), setup.config_dir).options("attack"):
        attack = (f"attack={name}",)
        if name not in ("none", "search", "composed"):
            (costly if _is_costly(name) else quick).append(attack)
    return quick, costly


def _is_costly(name: str) -> bool:
    is_composed = name in option_names("attack") and "defaults" in option_node("attack", name)
    return is_composed or name == "search_backdoor"
