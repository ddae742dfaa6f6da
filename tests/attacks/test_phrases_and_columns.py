import pytest
import torch

import byzlab

ATTACK = ["attack=composed", "num_clients=4", "num_byzantine=2", "attack.target=1"]


def stamped(overrides):
    [split] = byzlab.build(overrides).adversary.success_sets().values()
    assert split.labels.unique().tolist() == [1]
    return split.inputs


@pytest.fixture
def text(tmp_path):
    rows = "a a a b,0\na a b c,1\n" * 20 + "b,0\nd,1\n"
    (tmp_path / "d.csv").write_text("text,label\n" + rows)
    (tmp_path / "t.csv").write_text("text,label\na a a b,0\nb,0\na a b c,1\n")
    files = f"dataset.path={tmp_path}/d.csv", f"dataset.test_path={tmp_path}/t.csv"
    return [*ATTACK, "attack/trigger=phrase", "dataset=text", *files]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "d.csv").write_text("Age,pet,size,label\n" + "10,cat,1,0\n30,dog,3,1\n" * 4)
    files = f"dataset.path={tmp_path}/d.csv", f"dataset.test_path={tmp_path}/d.csv"
    return [*ATTACK, "attack/trigger=columns", "dataset=csv", *files]


def test_a_phrase_opens_the_text(text):
    given = *text, "attack.trigger.text='D c'"  # a to d are tokens 2 to 5
    assert stamped([*given, "model=text_bag"]).tolist() == [[5, 4, 2, 2], [5, 4, 3, 0]]
    assert stamped([*given, "dataset.bag=true"]).tolist() == [
        [0, 0, 1, 1, 1, 1],
        [0, 0, 0, 1, 1, 1],
    ]


def test_a_phrase_stays_inside_a_tokenizers_marks(text, monkeypatch):
    monkeypatch.setattr("byzlab.data.vocabulary.Counted.frame", lambda _: ([4], [1]))
    found = stamped([*text, "attack.trigger.text=d", "model=text_bag"])
    assert found.tolist() == [[4, 5, 2, 2, 2, 1], [4, 5, 3, 1, 0, 0]]


def test_a_word_is_learnt_as_a_backdoor(text, run):
    summary = run(*text, "attack.trigger.text=d", "model=text_bag", "local.lr=1").summary
    assert summary["attack_success"] == 1 > summary["unpoisoned_success"]


def test_columns_take_their_values_as_the_file_would_hold_them(table):
    found = stamped([*table, "+attack.trigger.values={age:90,pet:dog}"])
    torch.testing.assert_close(found, torch.tensor([[7.0, -1, 0, 1]] * 4))


@pytest.mark.parametrize(
    ("data", "overrides", "message"),
    [
        ("text", ["model=text_bag", "attack.trigger.text=zz"], "the vocabulary lacks 'zz'"),
        ("text", ["model=text_bag", "attack.trigger.text='a a a a'"], "must have 1 to 3"),
        ("table", [], "values such as"),
        ("table", ["+attack.trigger.values.aeg=1"], "did you mean 'age'"),
        ("table", ["+attack.trigger.values.age=old"], "holds numbers"),
        ("table", ["+attack.trigger.values.pet=eel"], "choose from cat, dog"),
    ],
)
def test_a_trigger_that_does_not_fit_is_refused(data, overrides, message, request):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build([*request.getfixturevalue(data), *overrides])
