import random
import sqlite3
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

import byzlab
from byzlab.data.torch_datasets import from_torch

pytestmark = pytest.mark.slow


class Pictures(torch.utils.data.Dataset):
    noises = None

    def __init__(self, count=60, side=4, noisy=False):
        self.count, self.side, self.noisy = count, side, noisy

    def __len__(self):
        return self.count

    def __getitem__(self, at):
        pixels = np.full((self.side, self.side, 3), 100 * (at % 2) + at % 50, np.uint8)
        if self.noisy:
            noise = random.randrange(30), np.random.randint(30), int(torch.randint(30, ()))
            pixels += np.uint8(noise)
            if Pictures.noises is not None and at == 1:
                Pictures.noises.append(noise)
        return pixels, at % 2


class Database(Pictures):
    """Its connection refuses every thread but the one that made it."""

    def __init__(self):
        super().__init__()
        self.connection = sqlite3.connect(":memory:")

    def __getitem__(self, at):
        return super().__getitem__(self.connection.execute("select ?", (at,)).fetchone()[0])


def sentences():
    return [{"words": [1 + at % 2] * (1 + at % 5), "id": at, "label": at % 2} for at in range(60)]


def pad(items):
    rows = [torch.tensor(item["words"]) for item in items]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.tensor(
        [i["label"] for i in items]
    )


def longest_first(items):
    return pad(sorted(items, key=lambda item: -len(item["words"])))


def given(train="Pictures", *more):
    return ["dataset=torch", f"dataset.train._target_={__name__}.{train}", "num_clients=3", *more]


@pytest.mark.parametrize(
    "more",
    [
        [
            "attack=backdoor",
            "num_byzantine=1",
            "evaluation.validation=0.2",
            "log.client_tests=true",
        ],
        [
            "aggregator=fltrust",
            "aggregator.root_size=9",
            "selection=power_of_choice",
            "per_round=1",
        ],
    ],
)
def test_lazy_data_gives_what_held_data_gives(more, run):
    common = given("Pictures", "+dataset.train.side=5", "engine=loop", "rounds=2", *more)
    held, lazy = (run(*common, f"dataset.lazy={lazy}") for lazy in (False, True))
    for field in ("model_sha256", "loss", "attack_success", "validation_loss", "client_accuracy"):
        assert lazy.summary.get(field) == held.summary.get(field)
    assert (lazy.path / "inputs.json").read_text() == (held.path / "inputs.json").read_text()


@pytest.mark.parametrize(
    "more",
    [
        "engine=loop",
        "engine=batched",
        "engine=compiled",
        "attack=planner num_byzantine=1 aggregator=median",
    ],
)
def test_a_dataset_is_read_by_the_thread_that_made_it(more, run, set_threads):
    set_threads(2)
    common = "dataset.lazy=true", "rounds=2", "log.client_tests=true", *more.split()
    stored, plain = (run(*given(train, *common)).summary for train in ("Database", "Pictures"))
    assert stored["status"] == "finished" and stored["model_sha256"] == plain["model_sha256"]


def test_a_transform_is_drawn_for_each_epoch_and_resumes_to_the_bit(resumes, monkeypatch):
    noisy = given("Pictures", "dataset.lazy=true", "+dataset.train.noisy=true", "local.epochs=2")
    simulation = byzlab.build([*noisy, "dataset.test={_target_:" + __name__ + ".Pictures}"])
    monkeypatch.setattr(Pictures, "noises", [])
    simulation.step(), simulation.step()
    assert [len(set(drawn)) > 2 for drawn in zip(*Pictures.noises, strict=True)] == [True] * 3
    assert len(Pictures.noises) == 4
    resumes(*noisy, "rounds=3", after=1)


@pytest.mark.parametrize("engine", ["batched", "compiled"])
def test_the_fast_engines_see_the_loop_engines_transforms(engine):
    noisy = given(
        "Pictures", "dataset.lazy=true", "+dataset.train.noisy=true", "local.batch_size=6"
    )
    found, expected = (
        byzlab.build([*noisy, f"engine={name}"]).server.run_round().updates.deltas
        for name in (engine, "loop")
    )
    torch.testing.assert_close(found, expected)


class OwnGenerator(Pictures):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def __getitem__(self, at):
        pixels, label = super().__getitem__(at)
        return pixels + np.uint8(self.rng.random() < 0.2), label


def test_batches_that_depend_on_their_order_or_a_collate_function_are_read_in_turn():
    padded = (
        "model=text_bag",
        "+model.vocabulary_size=3",
        f"dataset.collate={{_target_:{__name__}.pad}}",
    )
    for settings in (given("OwnGenerator"), given("sentences", *padded)):
        simulation = byzlab.build([*settings, "dataset.lazy=true", "rounds=1000000"])
        assert simulation.population.engine.name == "loop" and not simulation.workload.program


def sequences():
    return [(torch.arange(4) + at % 3, torch.arange(4) + at % 3 + 1) for at in range(30)]


def test_the_next_token_is_learnt_from_lazy_data_as_from_held_data():
    common = given("sequences", "objective=next_token", "model=lstm", "+model.vocabulary_size=7")
    held, lazy = (byzlab.build([*common, f"dataset.lazy={lazy}"]).step() for lazy in (False, True))
    assert lazy["loss"] == pytest.approx(held["loss"])


def test_ten_times_the_samples_take_about_the_same_memory():
    def peak(count):
        sizes = f"+dataset.train.count={count}", "+dataset.train.side=128", "local.steps=2"
        tracemalloc.start()  # It sees NumPy's arrays, which all inputs start as.
        byzlab.build(given("Pictures", "dataset.lazy=true", "model=logreg", *sizes)).step()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    byzlab.build(given()).step()  # so that nothing is imported meanwhile
    assert peak(5_000) < 1.5 * peak(500)


def test_a_collate_function_pads_each_batch(run):
    common = given("sentences", "dataset.lazy=true", "model=text_bag", "+model.vocabulary_size=3")
    assert run(*common, f"dataset.collate={{_target_:{__name__}.pad}}").summary["accuracy"] == 1
    with pytest.raises(byzlab.InputError, match="in the order in which it got them"):
        run(*common, f"dataset.collate={{_target_:{__name__}.longest_first}}")
    with pytest.raises(byzlab.InputError, match="two of words, id, label"):
        run(*common)
    with pytest.raises(byzlab.InputError, match=r"mixes samples.*dataset\.collate"):
        run(*common, "dataset.input_key=words")


def test_an_edit_is_other_data_and_all_inputs_at_once_are_refused():
    first, second = (from_torch([([x], 0), ([2.0], 1)] * 5, lazy=True) for x in (0.0, 1.0))
    assert first.fingerprint != second.fingerprint
    for use in (torch.mean, torch.Tensor.numpy, lambda inputs: inputs + 1, lambda i: i.T):
        with pytest.raises(byzlab.InputError, match=r"set dataset\.lazy=false"):
            use(first.train.inputs)


@pytest.mark.parametrize("lazy", [False, True])
def test_partitions_are_natural_clients(lazy):
    class Partitioner:
        num_partitions = 2

        def load_partition(self, at):
            return [{"x": [float(at)], "y": y} for y in "ab" * (at + 1)]

    dataset = from_torch(Partitioner(), [{"x": [7.0], "y": "b"}], label_key="y", lazy=lazy)
    assert (
        dataset.train.owners.tolist() == dataset.train.inputs[:, 0].tolist() == [0, 0, 1, 1, 1, 1]
    )
    assert (dataset.test.inputs[0].tolist(), dataset.test.labels.tolist()) == ([7], [1])
