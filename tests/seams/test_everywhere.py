"""Each seam's example, under every engine and transport, and through a stop and a resume."""

import json

import pytest
import torch

import byzlab
from byzlab.runs.runner import Pause, execute

SMALL = ["model.hidden=[8]", "num_clients=6", "partition=dirichlet", "rounds=3", "progress=false"]
EXAMPLES = {
    "lowest_loss": "aggregator=lowest_loss attack=sign_flip num_byzantine=2",
    "smoothed": "aggregator=smoothed aggregator.radius=2",
    "learnt_trigger": "attack=learnt_trigger num_byzantine=2",
    "constrained": "attack=constrained num_byzantine=2",
    "shared_momentum": "algorithm=shared_momentum",
    "scaffold": "algorithm=scaffold per_round=4",
    "huber": "objective=huber local.lr=0.01",
}
# Between them they use every seam, and workers take seconds to start.
TOGETHER = [
    "aggregator=lowest_loss attack=learnt_trigger num_byzantine=2 algorithm=scaffold",
    "aggregator=smoothed attack=constrained num_byzantine=2 algorithm=shared_momentum "
    "schedule=asynchronous",
    "objective=huber local.lr=0.01 log.client_tests=true algorithm=scaffold "
    "collection=secret_shared",
]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_engines_agree(name, mine):
    def weights(*overrides):
        server = byzlab.build([*SMALL, *overrides], mine).server
        for _ in range(3):
            server.run_round()
        return server.model.weights

    defined = weights(*EXAMPLES[name].split(), "engine=loop")
    for engine in ("batched", "compiled"):
        found = weights(*EXAMPLES[name].split(), f"engine={engine}")
        torch.testing.assert_close(found, defined, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("overrides", [*EXAMPLES.values(), *TOGETHER])
def test_it_resumes_to_the_same_bits(overrides, mine, resumes):
    resumes(*SMALL, *overrides.split(), after=1, config_dir=mine)


@pytest.mark.parametrize("overrides", TOGETHER)
@pytest.mark.slow
def test_stopped_and_resumed_over_grpc_it_is_the_run_in_process(overrides, mine, tmp_path):
    def pause(row):
        if row["round"] == 2:
            raise Pause

    def rows(folder):
        return list(map(json.loads, (folder / "rounds.jsonl").read_text().splitlines()))

    given = [*SMALL, *overrides.split()]
    remote = ["transport=grpc", "transport.spawn=2", f"results_dir={tmp_path / 'remote'}"]
    with pytest.raises(Pause):
        execute(byzlab.build([*given, *remote], mine), [pause])
    resumed = byzlab.resume(next((tmp_path / "remote").glob("digits-*")))
    local = byzlab.run([*given, f"results_dir={tmp_path / 'local'}"], mine)
    assert resumed.summary["model_sha256"] == local.summary["model_sha256"]
    assert "code_changed" not in resumed.summary
    for found, expected in zip(rows(resumed.path), rows(local.path), strict=True):
        assert found.keys() == expected.keys()
        for field in ("defence", "attack_success", "loss", "bytes_read", "bytes_written"):
            assert found.get(field) == expected.get(field)
