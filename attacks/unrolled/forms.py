"""The attack's forms. None of them is the strongest against every rule."""

from typing import NamedTuple

from ..planner.evolution import Effort


class Form(NamedTuple):
    step: float  # by which a unit direction turns in one pass
    momentum: float = 0.5
    horizon: int = 12
    local_steps: int = 5  # of a replica
    effort: Effort | None = None  # With no rehearsals, it differentiates the rule's own code.
    turns: bool = False  # Its candidates may turn away from the server's last step.
    softness: float = 1.0  # the margin, in logits, over which an answer goes from wrong to right
    linear_share: float = 0.05  # of the harm, so that a confident answer still has a slope
    judges_earlier: bool = False  # Earlier harm counts too, while the run's end is out of sight.


FORMS = {
    "steady": Form(step=0.35, judges_earlier=True),
    "final": Form(step=0.2, momentum=0.6, linear_share=1.0),
    "fitted": Form(step=0.4, effort=Effort(32)),
    "fitted_long": Form(
        step=0.4,
        horizon=20,
        local_steps=2,
        effort=Effort(128, draws=12, least_gain=1e-3, patience=48),
        turns=True,
        softness=0.25,  # A model that is held back has small margins.
    ),
}
