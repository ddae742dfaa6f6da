import numpy as np
import pytest

import byzlab

CLEAN = (
    "width,depth,label,site\n1.5,10,cat,A\n2.25,-20,dog,A\n3,30,cat,B\n4.5,4e1,Ant,B\n5,50,dog,B\n"
)


@pytest.fixture
def read(load, tmp_path):
    def read(content, **changes):
        (tmp_path / "d.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return load("csv", **{"path": "d.csv", "client_column": "site"} | changes)

    return read


def test_values_labels_and_clients(read):
    dataset = read(CLEAN, test_path="d.csv", standardize=False)
    assert dataset.train.inputs.tolist() == [[1.5, 10], [2.25, -20], [3, 30], [4.5, 40], [5, 50]]
    assert dataset.class_names == ["Ant", "cat", "dog"]
    assert dataset.train.labels.tolist() == [1, 2, 1, 0, 2]
    assert dataset.train.owners.tolist() == [0, 0, 1, 1, 1]


def test_standardising_uses_the_training_rows_and_categories_are_one_hot(read, tmp_path):
    (tmp_path / "test.csv").write_text("label,site,fixed,x\n1,C,8,7\n")
    options = {"client_column": None, "categorical": ["site"], "test_path": "test.csv"}
    dataset = read("x,fixed,site,label\n1,7,A,0\n5,7,B,1\n", **options)
    assert dataset.train.inputs.tolist() == [[-1, 0, 1, 0], [1, 0, 0, 1]]
    assert dataset.test.inputs.tolist() == [[2, 1, 0, 0]]


SAVED_AS = {
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": '"Pets,\nby site",,,\nLabel,,,\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "capitals": CLEAN.replace("label,site", "Label,SITE"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_spreadsheets_save_it_is_the_same_data(form, read):
    assert read(SAVED_AS[form]).fingerprint == read(CLEAN).fingerprint


def test_an_accent_is_the_same_however_it_was_typed(read):
    content = CLEAN.replace("cat,A", "ka\u0308t,A").replace("cat", "k\u00e4t")
    assert read(content).class_names == ["Ant", "dog", "k\u00e4t"]


def test_an_encoding_and_a_decimal_mark_can_be_given(read):
    content = "größe;label\n1,500;a\n2,250;b\n".encode("cp1252")
    options = {"client_column": None, "test_path": "d.csv", "standardize": False}
    dataset = read(content, encoding="cp1252", decimal=",", **options)
    assert dataset.train.inputs.tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("\n3,30", "\n\n3,x"), "row 7: column 'depth' holds 'x'"),
        (CLEAN.replace("Ant", ""), "row 5: column 'label' is empty"),
        (CLEAN.replace("dog,B", "dog"), "row 6: it has 3 of the 4 cells"),
        (CLEAN.replace("dog,B", "dog,"), "row 6: column 'site' is empty"),
        (CLEAN.replace("-20", "inf"), "row 3: column 'depth' holds 'inf'"),
        (CLEAN.replace("-20", "1e300"), "row 3: column 'depth' holds '1e.300'"),
        (CLEAN.replace("-20", "#DIV/0!"), "holds '#DIV/0!'.*dataset.ignore"),
        (CLEAN.replace("-20", '"1,234,5"'), "holds '1,234,5'.*decimal mark is '.'"),
        (SAVED_AS["decimal commas"].replace("-20", "1.23"), "holds '1.23'.*decimal mark is ','"),
        (CLEAN.replace("dog,A", "Dog,A"), "both 'Dog' and 'dog'"),
        (CLEAN.replace("dog,A", "dog.,A"), r"both 'dog' and 'dog\.'"),
        ("x;label;site\n1.234;a;A\n999;b;A\n", "1.234 may be a fraction or thousands"),
        (CLEAN.replace("label", "labels"), "label_column 'label'; did you mean 'labels'"),
        (CLEAN.replace("site", "sites"), "unknown column 'site'; did you mean 'sites'"),
        (CLEAN.replace("depth", "Label"), "two columns named 'label'"),
        (CLEAN.replace("width", ""), r"without a name.*dataset.ignore=\[unnamed_1\]"),
        (CLEAN.replace("cat,A", "cat,A,1"), "more cells than its header"),
        (CLEAN.replace("cat,B", "cat,B,1"), "4 fields in line 4, saw 5"),
        (CLEAN.replace("cat", "kät").encode("cp1252"), "not utf-8 text.*dataset.encoding"),
        (CLEAN.splitlines()[0], "no rows below its header"),
        ("", "no columns"),
    ],
)
def test_a_fault_is_named_in_one_line(content, message, read):
    with pytest.raises(byzlab.InputError, match=message) as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_a_run_learns_and_an_edit_gives_a_new_run(run, tmp_path):
    path = tmp_path / "d.csv"
    rows = [f"{x:.2f},{'yes' if x > 0 else 'no'},{n % 3}" for n, x in enumerate([-1, 1] * 15)]
    overrides = ["dataset=csv", f"dataset.path={path}", "dataset.client_column=site", "rounds=3"]

    def result(content):
        path.write_text(content)
        return run(*overrides, "partition=natural")

    content = "\n".join(["x,label,site", *rows])
    first = result(content)
    assert (first.summary["accuracy"], first.summary["class_names"]) == (1, ["no", "yes"])
    assert np.array_equal(first.summary["class_counts"], [[4, 4]] * 3)
    assert result(content.replace("1.00", "2.00", 1)).path != first.path
    assert result(content.replace(",", ";")).path == first.path
