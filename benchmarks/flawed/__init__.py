"""Rules with a planted flaw, each with an attack that is tailored to it."""

from importlib import import_module

FEDERATION = ["partition=dirichlet", "partition.alpha=1", "num_byzantine=4"]
_MODULES = ("planted", "blind", "blind_later")


def flawed_rules() -> dict[str, tuple[list[str], list[str]]]:
    """By name: the overrides that choose the rule, and those that add its tailored attack."""
    found = {}
    for module in (import_module(f"{__name__}.{name}") for name in _MODULES):
        for name, (rule, attack) in module.PAIRS.items():
            defence = ["aggregator=median", f"aggregator._target_={_target(rule)}"]
            defence += getattr(module, "SETTINGS", {}).get(name, [])
            found[name] = defence, [f"++attack._target_={_target(attack)}"]
    return found


def _target(part: type) -> str:
    return f"{part.__module__}.{part.__name__}"
