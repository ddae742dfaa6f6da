"""The attack's forms. None of them is the strongest against every rule."""

from typing import NamedTuple


class Form(NamedTuple):
    step: float  # by which a unit direction turns in one pass
    momentum: float = 0.5
    horizon: int = 12
    rehearsals: int = 0  # in a round. With none, it differentiates the rule's own code.
    draws: int = 1  # over which it averages a randomised rule
    softness: float = 1.0  # the margin, in logits, over which an answer goes from wrong to right
    linear_share: float = 0.05  # of the harm, so that a confident answer still has a slope
    judges_earlier: bool = False  # Earlier harm counts too, while the run's end is out of sight.


FORMS = {
    "steady": Form(step=0.35, judges_earlier=True),
    "final": Form(step=0.2, momentum=0.6, linear_share=1.0),
    "fitted": Form(step=0.4, rehearsals=32),
    # A model that is held back has small margins, which a softer harm can't tell apart.
    "fitted_long": Form(step=0.4, horizon=20, rehearsals=128, draws=12, softness=0.25),
}
