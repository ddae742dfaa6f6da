import inspect
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import byzlab
from clients import Client


def make_client(model=None, samples=10, **options):
    model = model or nn.Linear(1, 1, bias=False)
    data = TensorDataset(torch.randn(samples, 1), torch.zeros(samples, dtype=torch.long))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    return Client(0, model, DataLoader(data, batch_size=4), optimizer, **options)


def move_by(client, delta):
    """One round in which training moves every parameter from 0 to `delta`."""
    client.setModelParameter({k: torch.zeros_like(v) for k, v in client.model.state_dict().items()})
    with torch.no_grad():
        for parameter in client.model.parameters():
            parameter += delta
    client.isTrained = True
    client.update()


def test_constructor_keeps_mudhogs_signature():
    parameters = inspect.signature(Client).parameters
    assert list(parameters) == [
        "cid", "model", "dataLoader", "optimizer", "criterion", "device", "inner_epochs",
    ]  # fmt: skip
    assert parameters["criterion"].default is functional.nll_loss


def test_moving_average_keeps_moving():
    client, averages = make_client(), []
    for delta in (1, 2, 3, 10, 20, 30):
        move_by(client, delta)
        averages.append(client.get_avg_grad().item())
    assert averages == pytest.approx([1, 1.5, 2, 5, 11, 20])
    assert client.get_sum_hog().item() == 66
    assert [entry["weight"].item() for entry in client.hog_avg] == [10, 20, 30]


def test_window_follows_k_avg():
    client = make_client()
    client.K_avg = 2
    for delta in (1, 2, 4):
        move_by(client, delta)
    assert client.get_avg_grad().item() == 3


def test_norms_leave_buffers_out():
    client = make_client(nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1)))  # four parameters
    move_by(client, 1)
    client.setModelParameter(client.model.state_dict())
    client.model[1].num_batches_tracked += 1000
    client.model[1].running_var += 1000
    with torch.no_grad():
        for parameter in client.model.parameters():
            parameter += 3
    client.isTrained = True
    client.update()
    assert client.get_L2_last_grad() == pytest.approx(2 * 3)
    assert client.get_L2_avg_grad() == pytest.approx(2 * 2)
    assert client.get_L2_sum_hog() == pytest.approx(2 * 4)
    assert client.getDelta()["1.num_batches_tracked"] == 1000


def test_a_delta_handed_out_never_changes():
    client = make_client()
    move_by(client, 1)
    delta, total = client.getDelta(), client.sum_hog
    move_by(client, 5)
    assert delta["weight"].item() == total["weight"].item() == 1


def test_a_nan_stays_out_of_the_histories():
    client = make_client()
    for delta in (1, float("nan"), 3):
        move_by(client, delta)
    assert (client.get_avg_grad().item(), client.get_sum_hog().item()) == (2, 4)


def test_data_size_counts_samples():
    assert make_client(samples=10).get_data_size() == 10


def test_update_needs_training():
    with pytest.raises(RuntimeError, match=r"call train\(\)"):
        make_client().update()


def test_training_takes_the_gradient_step():
    # Zero logits give softmax (1/2, 1/2), so the gradient for x = 2, y = 0 is (-1, 1).
    model = nn.Linear(1, 2, bias=False)
    batches = [(torch.tensor([[2.0]]), torch.tensor([0]))]
    client = Client(
        0, model, batches, torch.optim.SGD(model.parameters(), 0.1), nn.CrossEntropyLoss()
    )
    client.setModelParameter({"weight": torch.zeros(2, 1)})
    assert client.test(batches)["loss"] == pytest.approx(0.6931, abs=1e-4)
    client.train()
    client.update()
    assert client.getDelta()["weight"].flatten().tolist() == pytest.approx([0.1, -0.1])
    assert client.test([(torch.tensor([[1.0], [1.0], [-1.0]]), torch.tensor([0, 0, 0]))])[
        "accuracy"
    ] == pytest.approx(2 / 3)


@pytest.mark.parametrize("keep", [True, False])
def test_optimizer_state_is_a_setting(keep):
    client = make_client(nn.Linear(1, 2), criterion=functional.cross_entropy)
    client.keep_optimizer_state = keep
    client.train()
    client.setModelParameter(deepcopy(client.model.state_dict()))
    assert bool(client.optimizer.state) is keep


SUBCLASSES = """
from clients import Client


class Relabels(Client):
    def data_transform(self, data, target):
        return data, 9 - target


class Idles(Client):
    def train(self):
        self.isTrained = True


class Negates(Client):
    def update(self):
        trained = self.model.state_dict()
        for name in self.originalState:
            self.stateChange[name] = self.originalState[name] - trained[name]
            self.sum_hog[name] += self.stateChange[name]
        self.isTrained = False


class Remembers(Client):
    def update(self):
        super().update()
        self.state["rounds"] = self.state.get("rounds", 0) + 1
        self.stateChange = {k: v / self.state["rounds"] for k, v in self.avg_delta.items()}


class Grows(Client):
    def update(self):
        super().update()
        self.state["extra"] = self.state.get("extra", 0) + 10

    def get_data_size(self):
        return super().get_data_size() + self.state.get("extra", 0)
"""


@pytest.fixture
def subclass(tmp_path, monkeypatch):
    (tmp_path / "client_subclasses.py").write_text(SUBCLASSES)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda name: [f"client._target_=client_subclasses.{name}", "num_clients=3"]


def first_deltas(*overrides):
    return byzlab.build(overrides).server.run_round().updates.deltas


def test_a_run_uses_data_transform(subclass):
    flipped = first_deltas("num_clients=3", "attack=label_flip", "num_byzantine=3", "f=0")
    torch.testing.assert_close(first_deltas(*subclass("Relabels")), flipped)


def test_a_run_uses_train(subclass):
    assert not first_deltas(*subclass("Idles")).any()


def test_a_run_uses_update(subclass):
    torch.testing.assert_close(first_deltas(*subclass("Negates")), -first_deltas("num_clients=3"))


def test_sizes_may_change_between_rounds(subclass):
    server = byzlab.build(subclass("Grows")).server
    sizes = [server.run_round().updates.sizes.tolist() for _ in range(3)]
    assert sizes == [[479] * 3, [489] * 3, [499] * 3]  # 1,437 training digits


def test_a_subclass_resumes_with_its_state_and_history(subclass, resumes):
    kept = ["local.momentum=0.9", "local.keep_state=true", "model.dropout=0.2"]
    resumes(*subclass("Remembers"), *kept, "rounds=4", "per_round=2", after=2)


def test_the_batched_engine_refuses_a_subclass(subclass):
    with pytest.raises(byzlab.InputError, match="subclass of Client"):
        byzlab.build([*subclass("Idles"), "engine=batched"])
