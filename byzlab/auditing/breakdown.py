"""The least number of attackers that ruins a defence."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from byzlab.auditing.bench import Bench, Finding
from byzlab.auditing.setting import Lines, Setting, assembled, key_of
from byzlab.errors import InputError


def least_attackers(
    setting: Setting,
    waves: Sequence[Sequence[Lines]],
    ruins: Callable[[Finding], bool],
    is_ruined_now: bool,
    label: str,
) -> int | None:
    """By bisection on the first seed; None if it holds even with one honest client.

    It assumes that more attackers never do less harm. `is_ruined_now` is for the setting's own.
    A wave of attacks is run only if those before it were not enough.
    """
    holds, falls = (0, setting.attackers) if is_ruined_now else (setting.attackers, setting.clients)
    while falls - holds > 1:
        count = (holds + falls) // 2
        bench, stage = Bench(facing(setting, count), label), f"trying {count} attackers"
        tried = (f for wave in waves for f in bench.findings(stage, wave, setting.seeds[:1]))
        holds, falls = (holds, count) if any(map(ruins, tried)) else (count, falls)
    return None if falls == setting.clients and not is_ruined_now else falls


def facing(setting: Setting, count: int) -> Setting:
    """Unless the user has fixed f, the defence is told the truth, or as much of it as it takes."""
    seed = setting.seeds[0]
    if any(key_of(line) == "f" for line in setting.federation):
        return setting.with_attackers(count, setting.cell((), seed).config["f"])
    config = setting.cell((), seed).config | {"num_byzantine": count}
    for f in range(count, min(count, setting.attackers), -1):
        with suppress(InputError), assembled(config | {"f": f}):
            return setting.with_attackers(count, f)
    return setting.with_attackers(count, min(count, setting.attackers))
