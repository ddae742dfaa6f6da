import json
import os
from pathlib import Path

import pytest

import byzlab


def write(path, users, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = {
        "users": list(users),
        "num_samples": [len(y) for _, y in users.values()],
        "user_data": {name: {"x": x, "y": y} for name, (x, y) in users.items()},
    }
    path.write_text(json.dumps(content | more))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "mine"
    write(folder / "train/1.json", {"zoe": ([[1, 2], [3, 4]], [0, 1])}, hierarchies=["north"])
    train = {"ann": ([[5, 6]], [2]), "idle": ([], [])}
    write(folder / "train/2.json", train, hierarchies=["south", "east"])
    write(folder / "test/1.json", {"zoe": ([[7, 8]], [1]), "bob": ([[9, 9]], [0])})
    return folder


def test_users_become_clients_with_their_own_tests_and_groups(folder):
    simulation = byzlab.build(["dataset=leaf", f"dataset.path={folder}", "partition=natural"])
    data = simulation.workload.data
    inputs = [data.dataset.train.inputs[shard].tolist() for shard in data.shards]
    assert inputs == [[[5, 6]], [[1, 2], [3, 4]]]
    assert data.class_counts().tolist() == [[0, 0, 1], [1, 1, 0]]
    assert [data.dataset.test.inputs[s].tolist() for s in data.test_shards] == [[], [[7, 8]]]
    assert [data.group(client) for client in (0, 1)] == ["south", "north"]
    assert simulation.config["num_clients"] == 2


def test_natural_refuses_another_number_of_clients(folder):
    with pytest.raises(byzlab.InputError, match="the data's 2 clients, not 3"):
        byzlab.build(
            ["dataset=leaf", f"dataset.path={folder}", "partition=natural", "num_clients=3"]
        )


def test_a_split_by_user_still_gives_clients_test_samples(folder):
    write(folder / "test/1.json", {"bob": ([[7, 8], [9, 9]], [1, 2])})
    data = byzlab.build(
        ["dataset=leaf", f"dataset.path={folder}", "partition=natural"]
    ).workload.data
    assert [shard.tolist() for shard in data.test_shards] == [[1], [0]]


def test_a_file_added_to_the_folder_is_seen(folder, load):
    assert load("leaf", path="mine") is load("leaf", path="mine")
    write(folder / "train/3.json", {"new": ([[0, 0]], [0])})
    assert load("leaf", path="mine").num_owners == 3


def test_text_trains_the_lstm(tmp_path, run, load):
    lines = {"lear": (["abé", "béa", "éab"] * 4, list("abé") * 4), "fool": (["ab "], ["a"])}
    for side in ("train", "test"):
        write(tmp_path / f"shakespeare/{side}/all.json", lines)
    dataset = load("shakespeare")
    assert dataset.class_names == [" ", "a", "b", "é"]
    assert dataset.train.inputs[:3].tolist() == [[1, 2, 0], [1, 2, 3], [2, 3, 1]]
    assert dataset.train.labels[:3].tolist() == [1, 1, 2]

    text = ["dataset=shakespeare", f"data_dir={tmp_path}", "partition=natural", "model=char_lstm"]
    small = ["model.hidden=16", "model.layers=1", "local.lr=1", "local.steps=8", "rounds=4"]
    assert run(*text, *small).summary["accuracy"] == 1


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1, 2]], [0, 1], "user u has 1 samples and 2 labels"),
        ([[1, 2], [3]], [0, 1], "equally long lists of numbers"),
        ([[1, None]], [0], "null or not finite"),
        ([[1, 2]], [None], "neither a number nor text"),
        ([[1, 2, 3]], [0], "differ in length or kind"),
        (["ab", "c"], ["a", "b"], "texts must have one length"),
        (["face.jpg"], [1], "one-character labels"),
    ],
)
def test_bad_samples(x, y, message, folder, load):
    write(folder / "train/3.json", {"u": (x, y)})
    with pytest.raises(byzlab.InputError, match=message):
        load("leaf", path="mine")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"users": ["u"], "user_da', "3.json is truncated"),
        ('{"users": ["u"]}', "lacks the key 'user_data'"),
        ("[1]", "not in LEAF's format"),
        ('{"users": ["zoe"], "user_data": {"zoe": {"x": [[1, 1]], "y": [0]}}}', "appears twice"),
    ],
)
def test_bad_files(content, message, folder, load):
    (folder / "train/3.json").write_text(content)
    with pytest.raises(byzlab.InputError, match=message):
        load("leaf", path="mine")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"path": "absent"}, "there is no data at .*absent or .*absent"),
        ({"path": "mine/train"}, r"put LEAF's train/\*.json files there"),
        ({"path": "mine", "shape": [3]}, r"samples of 2 values, not \[3\]"),
        ({"path": "mine", "num_classes": 2}, "labels outside 0 to 1"),
    ],
)
def test_bad_settings(changes, message, folder, load):
    with pytest.raises(byzlab.InputError, match=message):
        load("leaf", **changes)


def test_real_femnist(load):
    folder = Path(os.environ.get("BYZLAB_DATA", "unset"), "femnist").resolve()
    if not folder.is_dir():
        pytest.skip("set BYZLAB_DATA to a folder that holds femnist")
    dataset, stated = load("femnist", path=str(folder)), {}
    for file in folder.glob("train/*.json"):
        content = json.loads(file.read_text())
        stated |= zip(content["users"], content["num_samples"], strict=True)
    sizes = [(dataset.train.owners == owner).sum() for owner in range(dataset.num_owners)]
    assert sizes == [stated[user] for user in sorted(stated)]
    assert (dataset.input_shape, dataset.num_classes) == ((1, 28, 28), 62)
