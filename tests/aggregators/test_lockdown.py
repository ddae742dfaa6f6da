import numpy as np
import pytest
import torch

import byzlab
from aggregators import create
from aggregators.lockdown import first_mask
from byzlab.core.layout import Layout

SMALL = ["aggregator=lockdown", "model.hidden=8", "num_clients=4", "local.batch_size=1000"]


def test_the_first_mask_follows_each_tensors_dimensions():
    shapes = {"wide": (10, 30), "square": (10, 10), "bias": (10,)}
    layout = Layout.of_shapes({name: torch.Size(shape) for name, shape in shapes.items()})
    # Of 131 weights, the bias can take only 10, and the rest are shared as 40 to 20.
    mask = first_mask(layout, 0.32, np.random.default_rng(0))
    assert [int(part.sum()) for part in layout.unflatten(mask).values()] == [80, 40, 10]


def test_an_outvoted_weight_leaves_the_model_but_not_the_training():
    defence, start = create("lockdown"), torch.ones(3)
    rows = torch.tensor([[3.0, 3, 0], [3, 0, 0], [3, 0, 0]])
    model = start + defence(rows, weights=defence.broadcast(start))
    assert model.tolist() == [4, 0, 0]
    assert defence.broadcast(model).tolist() == [4, 2, 0]
    # The second client joins the first on that weight, and the third's mask still counts.
    step = defence([[1.0, 1, 1]], ids=[1], weights=defence.broadcast(model))
    assert step.tolist() == [1, 1, 0]


@pytest.mark.parametrize("engine", ["loop", "batched"])
def test_a_client_regrows_by_gradient_trains_in_its_mask_and_prunes_by_size(engine):
    given = "aggregator.rate=0.2", "aggregator.anneal_rounds=4", f"engine={engine}"
    simulation = byzlab.build([*SMALL, *given])
    server, workload = simulation.server, simulation.workload
    data, layout = workload.data, workload.layout
    mask = server.run_round().updates.payloads["mask"][0].bool()
    sent = server.defence.broadcast(server.model.weights)
    updates = server.run_round().updates

    gradient = workload.function().gradient(sent * mask, data.dataset.train.take(data.shards[0]))
    trained, part = sent * mask - 0.1 * gradient, layout.slices["1.weight"]
    size = int(first_mask(layout, 0.25, np.random.default_rng(0))[part].sum())
    own = mask[part].clone()
    own[(gradient[part].abs() * ~own).topk(size - int(own.sum())).indices] = True
    # Half-way along the cosine, it prunes half of the first rate.
    kept = (trained[part].abs() * own).topk(size - int(np.ceil(0.1 * size))).indices
    expected = torch.zeros_like(own).index_fill_(0, kept, True)
    assert torch.equal(updates.payloads["mask"][0, part].bool(), expected)
    torch.testing.assert_close(updates.deltas[0, part], (trained - sent)[part] * expected)


def test_it_has_its_own_local_algorithm():
    with pytest.raises(byzlab.InputError, match="set algorithm=plain"):
        byzlab.build([*SMALL, "algorithm=scaffold"])
