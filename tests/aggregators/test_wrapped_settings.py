"""A rule or an attack that is built on another loses none of that one's settings."""

import numpy as np
import pytest

import byzlab
from attacks.backdoors.composed import Composed
from byzlab import Attack, InputError

SMALL = ["model=logreg", "num_clients=6", "rounds=1", "f=1"]


@pytest.mark.parametrize("wrapper", ["gas", "lfr", "err", "err_lfr"])
def test_a_private_base_is_refused(wrapper):
    with pytest.raises(InputError, match="no epsilon would hold"):
        byzlab.build([*SMALL, f"aggregator={wrapper}", "aggregator.base=dp_fedavg"])


def test_a_base_keeps_its_vote(run):
    summary = run(*SMALL, "aggregator=lfr", "aggregator.base={name:crfl,vote:{copies:5}}").summary
    assert summary["smoothed_accuracy"] == pytest.approx(summary["accuracy"], abs=0.1)


class Shifts(Attack):
    def report_validation(self, losses, author):
        return losses + author


def test_a_composed_attack_passes_on_each_parts_validation_reports():
    attack = (
        byzlab.build(
            [
                *SMALL,
                "attack=composed",
                "num_byzantine=1",
                f"attack.training._target_={__name__}.Shifts",
                f"attack.sending._target_={__name__}.Shifts",
            ]
        )
        .adversary.groups[0]
        .attack
    )
    assert isinstance(attack, Composed)
    assert attack.report_validation(np.array([1.0]), 3).tolist() == [7]
