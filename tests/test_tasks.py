"""The experiments of docs/tasks.md: their grids, and the quick ones on the real data."""

import os
from pathlib import Path

import pytest

from byzlab.config.composition import Composer

pytestmark = pytest.mark.slow

SEEDS = {
    "heart": 5,
    "housing": 3,
    "imdb_bag": 3,
    "imdb_lora": 1,
    "shakespeare_speakers": 1,
    "cifar_folder": 1,
    "cifar_features": 3,
}


@pytest.fixture
def real(run):
    if not all(
        Path(os.environ.get("BYZLAB_DATA", "unset"), n).is_dir() for n in ("tables", "text")
    ):
        pytest.skip("set BYZLAB_DATA to a folder that holds tables and text")
    return lambda name, *more: run(f"experiment={name}", *more).summary


@pytest.mark.parametrize("name", SEEDS)
def test_two_rules_meet_an_attack_and_none(name):
    assert len(Composer([f"experiment={name}"], None).sweep()) == 2 * 2 * SEEDS[name]


def test_four_hospitals_come_near_pooled_logistic_regression(real):
    summary = real("heart")
    assert len(summary["class_counts"]) == 4 and summary["accuracy"] > 0.848 - 0.02


def test_housing(real):
    assert real("housing", "rounds=50")["r2"] > 0.68


def test_reviews(real):
    assert real("imdb_bag", "rounds=10")["accuracy"] > 0.8


def test_speakers_beat_a_bigram_model(real):
    assert real("shakespeare_speakers", "rounds=10")["perplexity"] < 11.24
