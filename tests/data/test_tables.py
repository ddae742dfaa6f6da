"""Tables as their owners publish them: text, gaps, identifiers, and no header."""

import json
import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import byzlab


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *rows])


@pytest.fixture
def read(load, tmp_path):
    """With the training file as the test file too, unless another is given, and unscaled."""

    def read(train, test=None, **changes):
        (tmp_path / "train.csv").write_text(train)
        (tmp_path / "test.csv").write_text(test or train)
        usual = {"path": "train.csv", "test_path": "test.csv", "standardize": False}
        return load("csv", **usual | changes)

    return read


def names(dataset):
    return [column["name"] for column in dataset.preprocessing["columns"]]


def test_text_and_gaps_are_fitted_on_training_rows_and_reported_once(read, caplog):
    train = table(Pet=["dog", "?", "cat", "dog"], age=[1, "N/A", 2, 9], label="abab")
    test = table(Pet=["eel", "NA", "cat"], age=["", 100, "?"], label="aba")
    with caplog.at_level(logging.INFO, "byzlab"):
        dataset = read(train, test)
    assert dataset.train.inputs.tolist() == [[1, 0, 0, 1], [2, 1, 0, 0], [2, 0, 1, 0], [9, 0, 0, 1]]
    assert dataset.test.inputs.tolist() == [[2, 0, 0, 0], [100, 1, 0, 0], [2, 0, 1, 0]]
    assert json.loads(json.dumps(dataset.preprocessing))["columns"] == [
        {"name": "age", "kind": "number", "fill": 2, "mean": 0, "std": 1},
        {"name": "Pet", "kind": "category", "categories": ["", "cat", "dog"]},
    ]
    found, gaps, unseen = caplog.messages
    assert found.endswith("categories: 'pet' (3)")
    assert gaps.endswith("'age' (3), 'pet' (2)")
    assert unseen.endswith("read as none: 'pet' (1)")


def test_held_out_rows_shape_nothing(read):
    def load(x, pet):
        content = table(x=x, pet=pet, label="ab" * 10)
        return read(content, test_path=None, standardize=True)

    x, pet = [float(at * at) for at in range(20)], ["cat", "dog"] * 10
    first = load(x, pet)
    scale = first.preprocessing["columns"][0]
    for value in first.test.inputs[:, 0].tolist():
        at = x.index(round(value * scale["std"] + scale["mean"]))
        x[at], pet[at] = -1e6, "eel"
    second = load(x, pet)
    assert x.count(-1e6) == 4 and second.preprocessing == first.preprocessing
    assert second.train.inputs.tolist() == first.train.inputs.tolist()


def test_a_test_files_codes_stay_as_written(read):
    train = table(code=["x", "y", "z", "01", "x"], label="ababa")
    assert read(train, table(code=["01"], label="a")).test.inputs.tolist() == [[1, 0, 0, 0]]


def test_truth_values_are_numbers_unless_other_words_join_them(read):
    content = table(a=["TRUE", "", "FALSE", "TRUE"], b=["true", "false", "true", "x"], label="abab")
    expected = [[1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 1]]
    assert read(content).train.inputs.tolist() == expected


def test_gaps_can_be_named_and_their_rows_dropped(read):
    content = table(x=[1, "-999.0", 3, "-", 8], site=["NA", "EU", "", "EU", "NA"], label="abbba")
    dataset = read(content, client_column="site", gaps=[-999, "-"], drop_gaps=["site"])
    assert dataset.train.inputs.tolist() == [[1], [4.5], [4.5], [8]]
    assert dataset.train.owners.tolist() == [1, 0, 0, 1]


def test_a_column_without_a_training_value_is_left_out(read, caplog):
    dataset = read(table(x=[1, 2], y=["", "?"], label="ab"), table(x=[1], y=[5], label="a"))
    assert names(dataset) == ["x"] and "no value in any training row: 'y'" in caplog.text


@pytest.mark.parametrize("above", ["", "|1x3 Cross validator\n", "# from Smith, 1994\n\n"])
@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_without_a_header_columns_go_by_position(above, end, read):
    train = "A, 7, 39, red, low\nB, 8, 50, ?, high\nA, 9, 38, red, low\n\n".replace("\n", end)
    test = above + "B, 1, 25, red, high.\nA, 2, 26, red, low.\n".replace("\n", end)
    dataset = read(train, test, header=False, label_column=-1, client_column=0, ignore=[-4])
    assert dataset.train.inputs.tolist() == [[39, 0, 1], [50, 1, 0], [38, 0, 1]]
    assert dataset.test.inputs.tolist() == [[25, 0, 1], [26, 0, 1]]
    assert (dataset.class_names, dataset.test.labels.tolist()) == (["high", "low"], [0, 1])
    assert (dataset.test.owners.tolist(), names(dataset)) == ([1, 0], [2, 3])


@pytest.mark.parametrize("header", ["x,y,z", "0,1,2"])
def test_a_position_works_beside_a_header(header, read):
    dataset = read(f"{header}\n5,6,a\n7,8,b\n", label_column=-1)
    assert dataset.train.inputs.tolist() == [[5, 6], [7, 8]]


@pytest.mark.parametrize("label", ["label", -1, "low", "high"])
@pytest.mark.parametrize("content", ["39,7,low\n50,8,high\n", "red,big,low\nred,tiny,high\n"])
def test_a_missing_header_is_noticed(content, label, read):
    more = content.replace("39", "40").replace("50", "51").replace("red", "blue")
    with pytest.raises(byzlab.InputError, match=r"seems to lack a header.*header=false"):
        read(content + more, label_column=label)


SHUFFLED = [at * 7 % 30 for at in range(30)]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("id", SHUFFLED),
        ("ID", [f"p{at}" for at in range(30)]),
        ("Unnamed: 0", [*range(15), *range(15)]),
        ("", range(30)),
        ("PassengerId", [1000 + 3 * at for at in SHUFFLED]),
        ("patient_id", [at // 3 * 2 + at % 3 // 2 for at in range(30)]),
        ("Serial No.", range(500, 560, 2)),
        ("X", range(1, 31)),
    ],
)
def test_an_identifier_is_left_out(heading, cells, read, caplog):
    content = table(**{heading: cells}, w=[0.5] * 30, label="a" * 15 + "b" * 15)
    assert names(read(content)) == ["w"] and "left out as identifiers" in caplog.text


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("age", range(20, 50)),
        ("paid", [10 * at for at in SHUFFLED]),
        ("region_id", [1, 2, 3] * 10),
        ("ID", [at + 0.5 for at in range(30)]),
    ],
)
def test_a_feature_that_resembles_an_identifier_stays(heading, cells, read):
    assert names(read(table(**{heading: cells}, label="ab" * 15))) == [heading]


def test_an_identifier_can_be_kept(read):
    dataset = read(table(id=[1, 2], label="ab"), numeric=["id"])
    assert dataset.train.inputs.tolist() == [[1], [2]]


def test_clients_that_are_equal_as_numbers_stay_apart(read):
    sites = ["1.10", "1.1", "10", "2", "2.0", "007", "7"]
    dataset = read(table(x=[0] * 7, site=sites, label="abababa"), client_column="site")
    assert dataset.train.owners.tolist() == [1, 0, 5, 2, 2, 3, 4]


def test_unix_times_keep_their_steps(read):
    content = table(time=[1_700_000_000 + step for step in (0, 1, 7, 8)], label="abab")
    expected = np.array([-4, -3, 3, 4]) / 12.5**0.5
    assert read(content, standardize=True).train.inputs[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 2, "oops", 4], "row 4: column 'x' holds 'oops'.*dataset.gaps"),
        (["-"] * 25 + [1, 2, 3], "row 2: column 'x' holds '-'"),
        (["2024-01-05"] * 2, "a date or time"),
        (["05.01.2024"] * 2, "a date or time"),
        (["1/5/24 10:30"] * 2, "a date or time"),
        (["2024-01-05T10:00:00Z"] * 2, "a date or time"),
        (["5-Jan-2024"] * 2, "a date or time"),
        (['"1,234"'] * 2, "thousands separators"),
        (["$12.50", "$3"], "without a unit"),
        (["45%", "3.5%"], "without a unit"),
        ([f"{at} kg" for at in range(30)] * 3, "without a unit"),
        ([f"Person {at}" for at in range(30)], "30 texts in 30 rows.*dataset.ignore"),
        (["male", "female", "Male", "male"], "row 4.*both 'Male' and 'male'"),
    ],
)
def test_a_column_that_would_be_misread_is_refused(cells, message, read):
    content = table(x=cells, label=("ab" * 50)[: len(cells)])
    with pytest.raises(byzlab.InputError, match=message) as caught:
        read(content)
    assert ("thousands" in str(caught.value)) == ("thousands" in message)
    assert read(content.replace("Male", "male"), categorical=["x"]).train.inputs.sum() == len(cells)


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        (table(x=[1, 2, 3], label=["a", "NA", "b"]), {}, r"row 3.*'NA', a gap.*drop_gaps=\[label"),
        (table(x=[1, 2], c="A?", label="ab"), {"client_column": "c"}, r"row 3.*'\?', a gap"),
        ("label,x,y\na,1,2\nb,3\na,4,\n", {}, "row 3: it has 2 of the 3 cells"),
        ('x,t,y,label\n1,"p,2,a\n3,q",4,b\n5,r,6,a\n', {}, "line 2.*close its quote"),
        ("1,a\n2,b\n", {"header": False}, "columns go by position"),
        ("1,a\n2,b\n", {"header": False, "label_column": 2}, "position 2, only 0 to 1"),
        ("x,y\n1,a\n2,b\n" + "3,a\n" * 4, {"header": False, "label_column": 1}, "header=true"),
        (table(x=[1, 2], label="ab"), {"test": table(x=[1, 2], label="01")}, "none in common"),
        (table(x=[1, 2], label="ab"), {"test": table(y=[1], label="a")}, "unknown column 'x'"),
        ("1,a\n2,b\n", {"header": False, "label_column": 1, "test": "1,a,3\n"}, "has 3 columns"),
        (table(x=[1, 2], label=["0.12345678901234567", "0.5"]), {}, "objective=regression"),
        (table(x=[1] * 30, label=range(500, 3500, 100)), {}, "objective=regression"),
    ],
)
def test_a_fault_is_named(content, changes, message, read):
    with pytest.raises(byzlab.InputError, match=message):
        read(content, **changes)


def test_a_stray_label_is_no_class_in_silence(read, caplog):
    with pytest.raises(byzlab.InputError, match="numbers for labels, but also '#DIV/0!'"):
        read(table(x=[0.5] * 21, label=[*"01" * 10, "#DIV/0!"]))
    read(table(x=[0.5] * 21, label=[*["yes", "no"] * 10, "yse"]), test_path=None)
    assert "only one sample has the label 'yse'" in caplog.text


def test_targets_keep_their_digits_and_their_decimal_commas(tmp_path):
    from byzlab.data.tabular import csv_dataset

    (tmp_path / "d.csv").write_text("x;label\n1;1700000000,5\n2;0,25\n")
    dataset = csv_dataset(tmp_path, "d.csv", test_path="d.csv", numeric_labels=True)
    assert dataset.train.labels.tolist() == [[1700000000.5], [0.25]]


@pytest.fixture
def published():
    folder = Path(os.environ.get("BYZLAB_DATA", "unset"), "tables").resolve()
    if not folder.is_dir():
        pytest.skip("set BYZLAB_DATA to a folder that holds tables")
    return folder


def test_adult(published, run):
    files = "dataset.path=tables/adult.data", "dataset.test_path=tables/adult.test"
    columns = "dataset.header=false", "dataset.label_column=-1"
    summary = run("dataset=csv", *files, *columns, "rounds=5").summary
    assert summary["class_names"] == ["<=50K", ">50K"]
    assert summary["accuracy"] > 0.83  # 76.4% earn the lower income


def test_bank(published, run):
    overrides = "dataset=csv", "dataset.path=tables/bank.csv", "dataset.label_column=y"
    assert run(*overrides, "rounds=30").summary["accuracy"] > 0.89  # 88.5% say no


def test_heart_disease(published, load):
    path = str(published / "heart_disease_uci.csv")
    dataset = load(
        "csv", path=path, label_column="heart_disease_status", client_column="dataset_location"
    )
    owners = np.concatenate([dataset.train.owners, dataset.test.owners])
    assert np.bincount(owners).tolist() == [304, 293, 123, 200]
    assert dataset.num_classes == 5 and "id" not in names(dataset) and len(names(dataset)) == 13


def test_housing(published, run):
    overrides = "dataset=csv", "dataset.path=tables/housing.csv"
    overrides += "dataset.label_column=median_house_value", "rounds=10", "local.lr=0.02"
    with pytest.raises(byzlab.InputError, match="objective=regression"):
        run(*overrides)
    assert run(*overrides, "objective=regression").summary["r2"] > 0.6


def test_the_record_turns_raw_rows_into_the_same_inputs(published, load):
    path = str(published / "heart_disease_uci.csv")
    dataset = load("csv", path=path, test_path=path, label_column="heart_disease_status")
    raw, parts = pd.read_csv(path), []
    for column in dataset.preprocessing["columns"]:
        cells = raw[column["name"]]
        if column["kind"] == "number":
            parts.append(
                (cells.astype(float).fillna(column["fill"]) - column["mean"]) / column["std"]
            )
        else:
            parts += [cells.fillna("") == category for category in column["categories"]]
    np.testing.assert_allclose(dataset.test.inputs, np.stack(parts, axis=1), atol=1e-5)


def test_a_runs_folder_is_enough_to_predict_from_a_raw_row(run, tmp_path):
    rows = table(
        x=range(0, 120, 3), pet=["cat", "dog"] * 20, y=[5 * at + at % 2 * 40 for at in range(40)]
    )
    (tmp_path / "d.csv").write_text(rows)
    data = "dataset=csv", f"dataset.path={tmp_path}/d.csv", "dataset.label_column=y"
    folder = run(*data, "objective=regression", "model=logreg", "num_clients=2", "rounds=60").path
    record, model = json.loads((folder / "inputs.json").read_text()), np.load(folder / "model.npz")
    x, pet = record["preprocessing"]["columns"]
    inputs = [(30 - x["mean"]) / x["std"], *(name == "dog" for name in pet["categories"])]
    output = model["1.weight"] @ inputs + model["1.bias"]
    assert (record["input_shape"], record["dtype"]) == ([3], "float32")
    assert output * record["target_std"] + record["target_mean"] == pytest.approx([90], abs=0.5)
