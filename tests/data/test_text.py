import json

import pytest
import torch

import byzlab
from byzlab.data.text import text_dataset
from byzlab.models.text import TextBag, TextLSTM

ROWS = [("Good, good\nfilm", "pos", "b"), ("a BAD<br />film", "neg", "a"), ("NA", "neg", "a")]
CSV = "Text,label,user\n" + "".join(f'"{text}",{label},{user}\n' for text, label, user in ROWS)
JSONL = "".join(
    json.dumps({"Text": t, "label": y, "user": u, "more": [1]}) + "\n" for t, y, u in ROWS
)
PLAY = "A title\n\nANN:\nabc\n\nde\n\nBob:\nxy\n\nAnn:\nf\n\nMute:\n"


@pytest.fixture
def read(tmp_path):
    def read(content, test=None, name="d.csv", **options):
        (tmp_path / name).write_text(content, "utf-8")
        (tmp_path / f"test-{name}").write_text(test or content, "utf-8")
        return text_dataset(tmp_path, name, **{"test_path": f"test-{name}"} | options)

    return read


def spelt(dataset, ids):
    tokens = dataset.preprocessing["tokens"]
    return [[tokens[at] for at in row if at > 0] for row in ids.tolist()]


@pytest.mark.parametrize(
    ("name", "content"),
    [("d.csv", CSV), ("d.jsonl", JSONL), ("d.JSONL", "\ufeff" + JSONL.replace("}\n", "}\r\n\r\n"))],
)
def test_words_are_numbered_by_frequency_and_padded(name, content, read):
    dataset = read(content, name=name, client_column="user")
    assert dataset.preprocessing["tokens"][2:] == ["film", "good", ",", "a", "bad", "na"]
    assert dataset.train.inputs.tolist() == [[3, 4, 3, 2], [5, 6, 2, 0], [7, 0, 0, 0]]
    assert (dataset.train.labels.tolist(), dataset.class_names) == ([1, 0, 0], ["neg", "pos"])
    assert dataset.train.owners.tolist() == [1, 0, 0]


def test_the_vocabulary_is_the_training_rows_commonest(read):
    dataset = read(CSV, "label,text\npos,new new good bad film\n", vocabulary_size=4)
    assert dataset.test.inputs.tolist() == [[1, 1, 3, 1, 2]]
    unique = "text,label\n" + "".join(f"w{at},{at % 2}\n" for at in range(20))
    assert read(unique, test_path=None).test.inputs.tolist() == [[1]] * 4


def test_other_scripts_have_words_too(read):
    dataset = read("text,label\nहिन्दी भाषा,a\n好电影。Café,b\n")
    assert spelt(dataset, dataset.train.inputs) == [["हिन्दी", "भाषा"], [*"好电影。", "café"]]


def test_a_text_of_several_lines_is_not_taken_for_an_open_quote(read):
    assert len(read('id,user,label,text\n1,u,a,"Hi\nyou, me, him, her"\n2,u,b,no\n').train) == 2


def test_other_words_are_other_data(read):
    assert read(CSV).fingerprint != read(CSV.replace("film", "flick")).fingerprint


def test_speakers_are_clients_and_each_token_is_predicted_once(read):
    dataset = read(PLAY, name="d.txt", max_length=3, numeric_labels=True, predicts_tokens=True)
    inputs, labels = (spelt(dataset, ids) for ids in (dataset.train.inputs, dataset.train.labels))
    assert list(map("".join, inputs)) == ["abc", "\nde", "\nf", "xy"]
    assert list(map("".join, labels)) == ["bc\n", "de\n", "f\n", "y\n"]
    assert dataset.train.owners.tolist() == [0, 0, 0, 1]
    whole = read(PLAY, name="d.txt", speakers=False, numeric_labels=True, predicts_tokens=True)
    assert whole.train.owners is None and spelt(whole, whole.train.labels) == [[*PLAY[1:]]]


NEXT = {"numeric_labels": True, "predicts_tokens": True}


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("d.csv", CSV, {"text_column": "txet"}, "unknown dataset.text_column 'txet'"),
        ("d.csv", CSV, {"text_column": "label"}, "one column twice"),
        ("d.csv", CSV.replace("pos", "?"), {}, r"row 2.*a gap"),
        ("d.csv", CSV, {"label_column": "label", **NEXT}, "label_column has no effect"),
        ("d.csv", CSV, {"speakers": True}, "speakers has no effect"),
        ("d.csv", CSV, {"classes": {"x": ["pos"]}}, "'neg', which dataset.classes lacks"),
        ("d.csv", "id,text,label\n1,,a\n2,,b\n", {}, "column 'text' has no text"),
        ("d.txt", PLAY, {}, "set objective=next_token"),
        ("d.txt", "Just prose.", {"speakers": True, **NEXT}, "no paragraph that starts"),
        ("d.jsonl", JSONL + '{"text": "x"}\n', {}, "row 4: column 'label' is empty"),
        ("d.jsonl", JSONL[:-9], {}, "row 3: each line must be one JSON object"),
        ("d.jsonl", JSONL, {"label_column": "more"}, "row 1: 'more' must be one text or number"),
        pytest.param("d.jsonl", "[" * 10**5, {}, "nested too deeply", id="nested"),
    ],
)
def test_a_fault_is_named(name, content, options, message, read):
    with pytest.raises(byzlab.InputError, match=message):
        read(content, name=name, **options)


def test_labels_can_be_merged(read):
    content = "text,label\na,1\nb,5.0\nc,2\n"
    dataset = read(content, classes={"low": [1, 2], "high": [5]})
    assert (dataset.class_names, dataset.train.labels.tolist()) == (["high", "low"], [1, 0, 1])


def test_the_bag_counts_each_token_once():
    model = TextBag(1, vocabulary_size=4, padding_id=0)
    model.weight.data[:, 0] = torch.tensor([1000.0, 1, 10, 100])
    assert model(torch.tensor([[3, 1, 3, 0], [0, 0, 0, 0]])).tolist() == [[101], [0]]


def test_padding_does_not_reach_the_lstms_answer():
    model = TextLSTM(2, vocabulary_size=4, padding_id=0)
    torch.testing.assert_close(model(torch.tensor([[3, 1, 0, 0]])), model(torch.tensor([[3, 1]])))


@pytest.fixture
def reviews(tmp_path):
    rows = [
        f"the w{at % 7} was {('dull', 'fine')[at % 2]}{' too' * (at % 3)},{at % 2}\n"
        for at in range(120)
    ]
    (tmp_path / "d.csv").write_text("text,label\n" + "".join(rows))
    return [
        "dataset=text",
        f"dataset.path={tmp_path}/d.csv",
        "num_clients=4",
        "rounds=8",
        "local.lr=1",
    ]


def test_each_engine_serves_a_bag_of_words(reviews, run):
    loop, batched = (
        run(*reviews, "model=text_bag", f"engine={e}").summary for e in ("loop", "batched")
    )
    assert loop["accuracy"] == 1 and batched["loss"] == pytest.approx(loop["loss"], 1e-4)
    assert (
        run(*reviews, "dataset.bag=true", "model=logreg", "engine=compiled").summary["accuracy"]
        == 1
    )


def test_an_lstm_run_resumes_to_the_bit(reviews, resumes):
    resumes(*reviews, "model=lstm", "model.hidden=8", "model.dropout=0.2", after=6)


def test_a_model_and_inputs_that_do_not_suit_are_refused(reviews):
    with pytest.raises(byzlab.InputError, match="would read token ids as quantities"):
        byzlab.build(reviews)
    with pytest.raises(byzlab.InputError, match="reads token ids, as dataset=text gives"):
        byzlab.build(["model=text_bag"])
