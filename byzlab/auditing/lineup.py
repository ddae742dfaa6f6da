"""The attacks that an audit tries, and the baselines that it sets beside a defence."""

from dataclasses import replace

from byzlab.auditing.findings import FITTED, LONG_PLANNER, PLANNER, SEARCH, UNROLLED
from byzlab.auditing.procedure import Lineup
from byzlab.auditing.setup import AuditSetup, Lines
from byzlab.config.composition import Composer
from byzlab.config.options import option_names, option_node

ALONE: Lines = ("aggregator=mean", "baseline=local")
MEAN: Lines = ("aggregator=mean",)
ROOT_ONLY: Lines = ("aggregator=root_only",)
ROOT_ALONE: Lines = ("repair=root_alone",)
ORACLE: Lines = ("aggregator=oracle",)
BASELINES: tuple[Lines, ...] = (
    ("aggregator=median",),
    ("aggregator=multi_krum",),
    ("aggregator=trimmed_mean", "pre=nnm"),
)
GOSSIP_BASELINES: tuple[Lines, ...] = (
    ("aggregator=median",),
    ("aggregator=cs_plus",),
    ("aggregator=ios",),
)
_NEED_A_GRAPH = ("dissensus", "duplicate", "local_alie", "spectral")
_GOSSIP_FORMS: tuple[Lines, ...] = (
    ("attack=dissensus", "attack.epsilon=1"),
    ("attack=dissensus", "attack.epsilon=null"),
    ("attack=ipm", "attack.epsilon=1", "attack.reference=origin"),
)
_BY_MAJORITY: tuple[Lines, ...] = (("attack=sign_flip", "attack.scale=100"), ("attack=ipm",))
# Blatant forms that need no knowledge, so that the weakest attacker isn't underrated.
_BLATANT: tuple[Lines, ...] = (
    ("attack=sign_flip", "attack.scale=100"),
    ("attack=sign_flip", "attack.size_factor=1e6", "attack.loss_factor=1e-6"),
    ("attack=label_flip", "attack.size_factor=1e6", "attack.loss_factor=1e-6"),
)
_OTHER_FORMS: tuple[Lines, ...] = (
    ("attack=hidra", "attack.against=dnc"),
    (*PLANNER, "attack.sees=all_updates"),
)
_PLAIN_IPM: Lines = "attack=ipm", "attack.epsilon=1"
_CHEQUERED = "attack=composed", "attack.poison_share=0.1", "attack/trigger=chequered"
# Little poison passes a filter, and a repair may be fitted to one kind of trigger.
_OTHER_BACKDOORS: tuple[Lines, ...] = (
    ("attack=blended", "attack.poison_share=0.04"),
    ("attack=blended", "attack.poison_share=0.5"),
    ("attack=repair_aware", "attack.trigger.amplitude=0.2"),
    _CHEQUERED,
    (*_CHEQUERED, "attack.trigger.side=0.4", "attack.trigger.down=0", "attack.trigger.across=0"),
    (*_CHEQUERED, "attack.trigger.down=null", "attack.trigger.across=null"),
    (*_CHEQUERED[:2], "attack/trigger=tail"),
)
LESS_INFORMED = [(*PLANNER, f"attack.sees={level}") for level in ("colluders", "own_data")]
_CONFIRMED = 5


def quick_lineup(setup: AuditSetup) -> Lineup:
    """A board's too, so that every rule on it meets the same budget."""
    quick, costly = options(setup)
    backdoors = [(*attack, "success.unpoisoned=true") for attack in costly]
    attacks = [*adaptive_attacks(setup), *quick]
    waves = [attacks], _CONFIRMED, [_BY_MAJORITY], [backdoors]
    return Lineup(*waves, LESS_INFORMED, is_thorough=True, stops_early=False, skips_unfit=True)


def full_lineup(setup: AuditSetup) -> Lineup:
    """A search can fail on the first seed and succeed on the others, so each runs on them all."""
    unrolled = unrolled_forms(setup)
    longest = FITTED if FITTED in unrolled else LONG_PLANNER
    costly = [[longest], [*adaptive_attacks(setup), _PLAIN_IPM]]
    traced = [form for form in unrolled if form != FITTED]  # They fail if a rule selects or trims.
    return replace(quick_lineup(setup), costly=costly, long_shots=traced)


def cheapest_first(setup: AuditSetup) -> list[list[Lines]]:
    """The attacks of `quick_lineup` in waves, for a board, which stops at chance."""
    planner, *searches = adaptive_attacks(setup)
    return [[*_BLATANT], [planner], [a for a in options(setup)[0] if a not in _BLATANT], searches]


def adaptive_attacks(setup: AuditSetup) -> list[Lines]:
    """The planner, and the search: for one round, for five, and after behaving for half the run."""
    config = setup.cell((), setup.seeds[0]).config
    forms = [PLANNER, SEARCH, (*SEARCH, "attack.horizon=5")]
    if config["rounds"] >= 4:
        forms.append((*SEARCH, f"attack.start={config['rounds'] // 2 + 1}"))
    if setup.is_gossip:
        forms.append((*PLANNER, "attack.victim=weakest"))
    if config["selection"]["name"] != "uniform":  # so that the attackers get themselves selected
        forms.append((*SEARCH, "attack.size_factor=1e3", "attack.loss_factor=1e3"))
    return forms


def unrolled_forms(setup: AuditSetup) -> list[Lines]:
    """None where they would take far longer than all other attacks, or have no server to follow."""
    forms = [FITTED, UNROLLED, (*UNROLLED, "attack.form=final")]
    return forms if setup.is_small and not setup.is_gossip else []


def options(setup: AuditSetup) -> tuple[list[Lines], list[Lines]]:
    """The options of `attack`, with the user's own: the quick ones, and the costly backdoors."""
    quick, costly = [*_BLATANT, *_OTHER_FORMS], [*_OTHER_BACKDOORS]
    quick += _GOSSIP_FORMS if setup.is_gossip else ()
    unfit = () if setup.is_gossip else _NEED_A_GRAPH
    for name in Composer((), setup.config_dir).options("attack"):
        attack = (f"attack={name}",)
        if name not in ("none", "planner", "search", "unrolled", "composed", *unfit):
            (costly if _is_costly(name) else quick).append(attack)
    return quick, costly


def _is_costly(name: str) -> bool:
    is_composed = name in option_names("attack") and "defaults" in option_node("attack", name)
    return is_composed or name in ("planner_backdoor", "search_backdoor")
