"""Every shipped part runs on the stand-in, resumes there, and computes what it does on the CPU."""

import io
from contextlib import closing

import pytest

from byzlab.core.archive import read_archive, write_archive
from byzlab.runs.assembly import assemble
from tests.device.parts import config_of, every_part

PARTS = every_part()
QUICK = "aggregator=history_guard", "attack=backdoor", "model=lenet"


def change_in_weights(config):
    """The last round is played from a checkpoint."""
    with closing(assemble(config)) as simulation:
        start = simulation.server.model.weights.clone()
        rows = [simulation.step() for _ in range(config["rounds"] - 1)]
        write_archive(checkpoint := io.BytesIO(), simulation.state_dict())
        simulation.load_state_dict(read_archive(io.BytesIO(checkpoint.getvalue())))
        simulation.summarise([*rows, simulation.step()])
        return simulation.server.model.weights - start


@pytest.mark.parametrize(
    "part", [pytest.param(part, marks=[pytest.mark.slow] * (part not in QUICK)) for part in PARTS]
)
def test_it_gives_the_cpus_model(part, data_dir, request):
    config = config_of(PARTS[part], data_dir)
    expected = change_in_weights(config)
    request.getfixturevalue("stand_in")
    found = change_in_weights(config | {"device": "cuda"})
    assert found.is_cuda
    assert (found.cpu() - expected).norm() < 0.01 * expected.norm()
