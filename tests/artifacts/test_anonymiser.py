import socket

import pytest

from byzlab.artifacts.anonymiser import Anonymiser
from byzlab.artifacts.private_names import private_names


@pytest.fixture
def anonymiser(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    made = Anonymiser(["/home/ann/my paper"], ["ann", "gpu7"])
    made.assign("/home/ann/my paper/mine", "code")
    return made


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('open("/home/ann/my paper/mine/k.json")', 'open("code/k.json")'),
        ('open("/home/ann/my paper/t.csv")', 'open("data/t.csv")'),
        ('chdir("/home/ann/my paper")', 'chdir("data")'),
        ('Path("~/clinic/t.csv")', 'Path("data/t.csv")'),
        ('"file:///home/ann/t.csv"', '"file://data/t.csv"'),
        (r'"see\n/scratch/lab/t.csv"', r'"see\ndata/t.csv"'),
        (r'r"C:\Users\bob\t.csv"', 'r"data/t.csv"'),
        ("x = 1  # from /vault/lab/t.csv.", "x = 1  # from data/t.csv."),
        ("class MyAnnRule:  # ann@gpu7", "class MyAnonymousRule:  # anonymous@anonymous"),
        ("import ann_tools", "import anonymous_tools"),
    ],
)
def test_what_is_replaced(anonymiser, text, expected):
    assert anonymiser.source(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "#!/usr/bin/env python",
        "planner = a / b /c  # annual, see https://example.org/home/page",
        'open(HERE + "/home/k.json"), f"{HERE}/tmp/k.json", open("/dev/null")',
        "defaults:\n  - /attack/trigger: patch\n  - override /dataset: csv\n",
    ],
)
def test_what_is_left(anonymiser, text):
    assert anonymiser.source(text) == text


def test_different_paths_stay_different_and_equal_ones_equal(anonymiser):
    paths = ["/vault/a b/t.csv", "/vault/c/t.csv", "/vault/a b/t.csv"]
    assert anonymiser.value(paths) == ["data/t.csv", "data-2/t.csv", "data/t.csv"]
    assert anonymiser.value({"error": "no '/vault/c/t.csv'"}) == {"error": "no 'data-2/t.csv'"}


def test_the_names_of_this_machine_and_of_a_cluster(monkeypatch):
    monkeypatch.setenv("HOME", "/home/adam")
    monkeypatch.setenv("LOGNAME", "alovelace")
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu7.example.org")
    found = private_names(["/nfs/home/al42/x", "/home/max"], ["127.0.0.1", "head-node"])
    assert found == {"alovelace", "gpu7.example.org", "gpu7", "al42", "head-node"}
