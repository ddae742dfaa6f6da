"""The attack's forms. None of them is the strongest against every rule."""

from typing import NamedTuple


class Form(NamedTuple):
    step: float  # by which a unit direction turns in one pass
    momentum: float = 0.5
    softness: float = 1.0  # the margin, in logits, over which an answer goes from wrong to right
    linear_share: float = 0.0  # of the harm, so that a confident answer still has a slope
    judges_earlier: bool = False  # Earlier harm counts too, while the run's end is out of sight.


TRACED = {
    "steady": Form(step=0.35, linear_share=0.05, judges_earlier=True),
    "final": Form(step=0.2, momentum=0.6, linear_share=1.0),
}
FORMS = *TRACED, "fitted"

_FEW_STEPS = 2


def fitted_form(local_steps: int) -> Form:
    """A model that learns little in a round is held back, and so has small margins."""
    if local_steps <= _FEW_STEPS:
        return Form(step=0.4, softness=0.25, linear_share=0.05)
    return Form(step=0.4, softness=0.5)
