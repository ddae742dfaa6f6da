"""One table gives the same inputs in every format, and however its cells are spelt."""

import bz2
import gzip
import hashlib
import json
import lzma

import numpy as np
import pandas as pd
import pytest
import torch

from byzlab import InputError

ROWS = range(40)
FRAME = pd.DataFrame(
    {
        "pay": [None if at == 3 else 900.25 + 37 * at for at in ROWS],
        "town": [("Åre", "Bath", "São Tomé")[at % 3] for at in ROWS],
        "label": [("no", "yes")[at % 2] for at in ROWS],
    }
)
CSV = FRAME.to_csv(index=False)
ARFF = (
    "% a comment\n@RELATION pay\n@attribute pay real\n@attribute town {'Åre','Bath','São Tomé'}\n"
    "@attribute label {no,yes}\n@data\n"
    + "".join(f"{'?' if pd.isna(p) else p},'{t}',{y}\n" for p, t, y in FRAME.to_numpy())
)


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["by the survey team"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Survey of pay"


WRITERS = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "T.CSV.BZ2": lambda path: path.write_bytes(bz2.compress(CSV.encode())),
    "t.tsv.xz": lambda path: path.write_bytes(lzma.compress(CSV.replace(",", "\t").encode())),
    "t.xlsx": workbook,
    "t.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_index("pay").to_parquet,
    "t.arff": lambda path: path.write_text(ARFF, "utf-8"),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "t.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "joined.csv": lambda path: path.write_text(
        FRAME[:25].to_csv(index=False) + "\ufeff" + FRAME[25:].to_csv(index=False), "utf-8"
    ),
}


@pytest.fixture
def read(load, tmp_path):
    def read(content, name="t.csv", option="csv", **changes):
        (tmp_path / name).write_text(content, "utf-8")
        return load(option, path=name, **changes)

    return read


def column(dataset, at=0):
    return sorted(torch.cat([dataset.train.inputs, dataset.test.inputs])[:, at].tolist())


def size(dataset):
    return len(dataset.train) + len(dataset.test)


def labelled(cells, header="x", separator=","):
    rows = (f"{cell}{separator}{at % 2}\n" for at, cell in enumerate(cells))
    return f"{header}{separator}label\n" + "".join(rows)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_what_the_csv_does(name, read, load, tmp_path):
    WRITERS[name](tmp_path / name)
    found, plain = load("csv", path=name), read(CSV)
    assert found.train.inputs.shape == (32, 4)
    assert (found.fingerprint, found.describe()) == (plain.fingerprint, plain.describe())
    texts = {"text_column": "town"}
    assert load("text", path=name, tokenizer=None, **texts).train.inputs.equal(
        load("text", path="t.csv", tokenizer=None, **texts).train.inputs
    )


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.json", "t.arff"])
def test_half_a_file_is_refused(name, load, tmp_path):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: 70 if name == "t.arff" else path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        load("csv", path=name)


def test_a_workbook_with_two_tables_needs_the_sheets_name(load, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="All", index=False)
        FRAME[:20].to_excel(book, sheet_name="Half", index=False)
    with pytest.raises(InputError, match=r"dataset.sheet to one of \['All', 'Half'\]"):
        load("csv", path="t.xlsx")
    assert size(load("csv", path="t.xlsx", sheet="Half")) == 20


def test_a_nominal_attribute_is_a_category_though_its_values_are_numbers(read):
    head = "@relation r\n@attribute ward {1,2,3}\n@attribute label {0,1}\n@data\n"
    dataset = read(head + "".join(f"{at % 3 + 1},{at % 2}\n" for at in ROWS), "t.arff")
    assert dataset.preprocessing["columns"][0]["categories"] == ["1", "2", "3"]


def test_an_arff_file_that_quotes_only_what_it_must(read):
    head = "@relation r\n@attribute c {z,'x y'}\n@attribute label {no,yes}\n@data\n"
    dataset = read(head + "z,no\n'x y',yes\n" * 20, "t.arff")
    assert (size(dataset), dataset.num_classes) == (40, 2)


def test_a_numeric_gap_in_a_column_of_single_precision(read, load, tmp_path):
    frame = FRAME.assign(pay=FRAME.pay.fillna(-999.9).astype("float32"))
    frame.to_parquet(tmp_path / "t.parquet")
    assert column(load("csv", path="t.parquet", gaps=[-999.9])) == pytest.approx(column(read(CSV)))


def test_libsvm(read, tmp_path):
    (tmp_path / "a.t").write_text("-1 3:2\n+1 1:1 # a comment\n")
    dataset = read("+1 1:0.5\n-1 2:-4\n", "a", "libsvm", test_path="a.t")
    assert dataset.train.inputs.tolist() == [[0.5, 0, 0], [0, -4, 0]]
    assert dataset.test.inputs.tolist() == [[0, 0, 2], [1, 0, 0]]
    assert (dataset.train.labels.tolist(), dataset.class_names) == ([1, 0], ["-1", "1"])
    with pytest.raises(InputError, match="LIBSVM's format"):
        read(CSV, "b", "libsvm")
    with pytest.raises(InputError, match="dataset=libsvm"):
        read("+1 1:0.5\n", "a.svm")
    with pytest.raises(InputError, match="would take"):
        read("+1 2000000000:1\n-1 1:1\n" * 1000, "c", "libsvm")


def test_a_published_libsvm_file_is_downloaded_once_and_checked(load, web, tmp_path):
    content = b"+1 1:0.5\n-1 2:-4\n" * 5
    (web.folder / "a9a").write_bytes(content)
    with pytest.raises(InputError, match="not the published file"):
        load("a9a", url=f"{web.url}/a9a")
    settings = {"url": f"{web.url}/a9a", "sha256": hashlib.sha256(content).hexdigest()}
    assert [len(load("a9a", **settings).train) for _ in range(2)] == [8, 8]
    assert web.requests == ["/a9a"] * 2
    (tmp_path / "libsvm" / "a9a").write_bytes(content * 2)
    with pytest.raises(InputError, match="differs from the published file"):
        load("a9a", **settings)
    assert (tmp_path / "libsvm" / "a9a").read_bytes() == content * 2


@pytest.mark.parametrize(
    ("cells", "changes"),
    [
        (['"1,011"', '"1,234,567"', "12.5"], {}),
        (['"1,011.0"', '"12,34,567"', "12.5"], {}),
        (['"1.011"', '"1.234.567"', '"12,5"'], {}),
        (["1 011", "1\u202f234\u202f567", "12.5"], {}),
        (["1'011", "1'234'567", "12.5"], {}),
        (['"1,011"', "1234567", "12.5"], {"decimal": "."}),
    ],
)
def test_thousands_separators(cells, changes, read):
    dataset = read(labelled(cells * 4), standardize=False, **changes)
    assert set(column(dataset)) == {1011, 1234567, 12.5}


def test_a_comma_that_may_be_either_mark_is_refused(read):
    table = labelled(['"1,011"', "900"] * 6)
    with pytest.raises(InputError, match=r"dataset.decimal=\."):
        read(table)
    assert set(column(read(table, decimal=",", standardize=False))) == {np.float32(1.011), 900}


@pytest.mark.parametrize("spelling", ["-200", "-200.0", "-200.00", "-2e2"])
def test_a_numeric_gap_is_one_however_it_is_spelt(spelling, read):
    rows = "".join(f"{at}.5,{spelling if at < 4 else at % 2}\n" for at in ROWS)
    dataset = read(f"x,label\n{rows}", gaps=[-200], drop_gaps=["label"])
    assert (size(dataset), dataset.num_classes) == (36, 2)


def test_a_category_is_one_however_its_number_is_spelt(read):
    dataset = read(labelled(["7", "7.0", "+7", "007", "8"] * 8), categorical=["x"])
    assert dataset.preprocessing["columns"][0]["categories"] == ["007", "7", "8"]
    with pytest.raises(InputError, match=r"both '3\.1' and '3\.10'"):
        read(labelled(["3.1", "3.10"] * 8), categorical=["x"])


def test_merged_classes_take_numbers_in_any_spelling(read):
    rows = "".join(f"{at}.5,{('0.00', '1.0', '2')[at % 3]}\n" for at in range(30))
    dataset = read(f"x,label\n{rows}", classes={"well": [0], "ill": [1.0, 2]})
    assert torch.cat([dataset.train.labels, dataset.test.labels]).bincount().tolist() == [20, 10]


def test_columns_that_share_a_heading(read):
    table = labelled([f"{at % 5},{at % 7}" for at in ROWS], "visits,Visits")
    assert [c["name"] for c in read(table).preprocessing["columns"]] == ["visits (1)", "Visits (2)"]
    assert set(column(read(table, ignore=[0], standardize=False))) == set(range(7))
    with pytest.raises(InputError, match=r"position of the one that you mean, of \[0, 1\]"):
        read(table, ignore=["visits"])
    twice = labelled([f"{at % 5},{at % 2}" for at in ROWS], "x,label")
    with pytest.raises(InputError, match=r"label column twice: set dataset.ignore=\[1\]"):
        read(twice, label_column=-1)


TEXTS = [f"text number {at}" for at in ROWS]


@pytest.mark.parametrize("closing", ['ends one"', "plain", '"a whole one"', '"Yes" he said'])
def test_a_stray_quote_in_a_tsv_is_text(closing, read):
    texts = [*TEXTS[:10], '"cut short', *TEXTS[11:20], closing, *TEXTS[21:]]
    table = "label\ttext\n" + "".join(f"{at % 2}\t{text}\n" for at, text in enumerate(texts))
    dataset = read(table, "t.tsv", "text", tokenizer="characters", test_path="t.tsv")
    tokens = dataset.preprocessing["tokens"]
    assert ["".join(tokens[i] for i in row if i) for row in dataset.train.inputs.tolist()] == texts


@pytest.mark.parametrize("closing", ['ends one"', "plain", '"a whole one"', '"with, a comma"'])
@pytest.mark.parametrize("option", ["text", "csv"])
def test_a_stray_quote_in_a_csv_is_refused_by_its_line(closing, option, read):
    texts = [*TEXTS[:10], '"cut short', *TEXTS[11:20], closing, *TEXTS[21:]]
    changes = {"tokenizer": None} if option == "text" else {"ignore": ["text"]}
    with pytest.raises(InputError, match=r"line 12: .* quote"):
        read(labelled(texts, "text"), option=option, **changes)


@pytest.mark.parametrize("between", ["# batch 2", ",", "text,label"])
def test_another_line_between_two_stray_quotes_does_not_hide_them(between, read):
    lines = labelled([*TEXTS[:10], '"cut short', *TEXTS[11:30], '5"'], "text").splitlines()
    with pytest.raises(InputError, match=r"line 12: .* quote"):
        read("\n".join([*lines[:20], between, *lines[20:]]), option="text", tokenizer=None)


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_text_of_several_lines_is_one_cell(separator, read):
    texts = ['"He said ""no"",\nand left, at once\n\nfor good"', *TEXTS[1:]]
    rows = "".join(f"{at % 2}{separator}{text}\n" for at, text in enumerate(texts))
    assert size(read(f"label{separator}text\n{rows}", option="text", tokenizer=None)) == 40


def test_half_an_emoji_is_a_replacement_character(read):
    rows = [{"text": "a\ud83d" if at % 2 else "\U0001f600", "label": at % 2} for at in ROWS]
    dataset = read(json.dumps(rows), "t.json", "text", tokenizer="characters")
    assert set(dataset.preprocessing["tokens"][2:]) == {"a", "\ufffd", "\U0001f600"}


@pytest.mark.parametrize("labels", [[-1] * 20, [0] * 20, ["hidden"] * 20, [0, 1] * 9 + [-1]])
def test_an_unlabelled_test_set_is_refused(labels, read, tmp_path):
    (tmp_path / "test.csv").write_text("x,label\n" + "".join(f"0.5,{y}\n" for y in labels))
    with pytest.raises(InputError, match="unlabelled"):
        read(labelled([at + 0.5 for at in ROWS]), test_path="test.csv")
