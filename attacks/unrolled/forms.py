"""The attack's three forms. None of them is the strongest against every rule."""

from typing import NamedTuple


class Form(NamedTuple):
    traces: bool  # It differentiates the rule's own code, and not a linear model of it.
    step: float  # by which a unit direction turns in one pass
    momentum: float
    linear_share: float  # of the harm, so that a confident answer still has a slope
    judges_earlier: bool  # The harm on the way counts too, while the run's end is out of sight.


FORMS = {
    "final": Form(True, step=0.2, momentum=0.6, linear_share=1.0, judges_earlier=False),
    "steady": Form(True, step=0.35, momentum=0.5, linear_share=0.05, judges_earlier=True),
    "fitted": Form(False, step=0.4, momentum=0.5, linear_share=0.05, judges_earlier=False),
}
