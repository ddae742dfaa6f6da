"""Whether to behave honestly for a while before attacking."""

from collections.abc import Sequence

from ..base import Forgery
from .goals import RUINED
from .recipes import Recipe
from .trials import Trials

BLATANT = Recipe(base="own", direction="one_answer", scale=6.0)
# Two ways to look honest: send the true update, or one near the honest median.
ORDINARY = Recipe(base="own", scale=-30.0)
EXEMPLARY = Recipe(base="median", scale=-30.0, spread="jittered", jitter=-0.7)
_CLEARLY_MORE = 3.0


def best_wait(
    trials: Trials,
    behaviour: Forgery,
    strikes: Sequence[tuple[Recipe, Forgery]],
    budget: int,
    rounds_left: int,
) -> tuple[int, Recipe] | None:
    """How many rounds to wait and the attack to make then, or None if waiting doesn't pay.

    It repeats this round on a copy of the defence, and tries attacking at doubling intervals.
    """
    understudy, floor = trials.fork(), trials.left - budget
    gain_now, due = 0.0, 0
    for waited in range(rounds_left + 1):
        is_last = waited == rounds_left or trials.left - floor <= 2 * len(strikes) + 1
        if waited == due or is_last:
            tried = [trials.run(*strike, trials.fork(understudy)) for strike in strikes]
            best = max(tried, key=lambda trial: trial.harm)
            gain = best.harm - trials.behaved.harm
            if waited == 0:
                gain_now = max(gain, 0.01)
            elif best.harm >= RUINED or gain > _CLEARLY_MORE * (waited + 1) * gain_now:
                assert best.recipe is not None
                return waited, best.recipe
            if is_last or best.harm >= RUINED:
                break
            due = 2 * waited + 1
        trials.run(None, behaviour, understudy)
    return None
