"""A round waits for the device a fixed number of times, whatever the number of clients."""

from contextlib import closing

import pytest

from byzlab.config.composition import compose_config
from byzlab.runs.assembly import assemble
from tests.device.parts import config_of, every_part
from tests.device.waits import waits_in

pytestmark = pytest.mark.usefixtures("gpu_or_stand_in")

FEW, MANY = (11, 2), (27, 6)  # clients, and attackers

COMMON = [
    "attack=alie pre=nnm aggregator=trimmed_mean local.momentum=0.9 local.keep_state=true",
    "attack=additive_noise aggregator=centered_clipping log.norms=true",
    "attack=targeted_flip aggregator=krum model.batch_norm=true model.dropout=0.2",
    "attack=backdoor aggregator=median selection=power_of_choice",
    "attack=nonfinite aggregator=mean algorithm=scaffold",
    "attack=label_flip algorithm=dp_sgd local.optimizer={_target_:torch.optim.Adam}",
    "attack=ipm aggregator=history_guard",
    "attack=fang_trim_partial aggregator=freqfed",
]

# docs/gpu.md lists these.
_RULES = "err err_lfr fedredefense flcert flshield lfr lockdown masa sequential_clipping snowball"
PER_CLIENT = {f"aggregator={name}" for name in _RULES.split()}
PER_CLIENT |= {"attack=cerberus", "attack=pgd", "attack=three_d_fed"}

OTHERS = {
    name: lines
    for name, lines in every_part().items()
    if name.startswith(("aggregator=", "pre=", "attack="))
    and not (name in PER_CLIENT or "topology=" in lines)
}


def last_rounds_waits(config):
    with closing(assemble(config | {"device": "cuda"})) as simulation:
        for _ in range(config["rounds"] - 1):
            simulation.step()
        return waits_in(simulation.step)


def with_few_and_many(lines, data_dir):
    config = config_of(lines, data_dir)
    for clients, count in (FEW, MANY):
        attackers = clients - count if "shift_back" in lines else count
        yield last_rounds_waits(
            config | {"num_clients": clients, "num_byzantine": attackers, "f": 2}
        )


@pytest.mark.parametrize("lines", COMMON)
def test_a_common_round_waits_as_often_with_more_clients(lines, data_dir):
    few, many = with_few_and_many(lines, data_dir)
    assert few == many
    assert few.total() > 0


@pytest.mark.slow
@pytest.mark.parametrize("part", OTHERS)
def test_no_other_rule_or_attack_waits_for_each_client(part, data_dir):
    few, many = with_few_and_many(OTHERS[part], data_dir)
    # An iteration may take a few more steps on other data, but there are four more attackers.
    assert not {place: more for place, more in (many - few).items() if more >= 4}


def test_the_default_round_waits_less_than_the_manual_says():
    assert last_rounds_waits(compose_config(["rounds=2"])).total() < 20


def test_deepsight_waits_as_often_with_more_samples():
    small = "aggregator=deepsight", "model=logreg", "num_clients=5", "rounds=1"
    few, many = (
        last_rounds_waits(compose_config([*small, f"aggregator.samples={samples}"]))
        for samples in (10, 4010)
    )
    assert few == many
