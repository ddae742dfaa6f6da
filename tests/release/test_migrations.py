from pkgutil import resolve_name

import pytest

from byzlab import InputError
from byzlab.store.migrations import FORMAT_VERSION, migrated_config
from tests.release.conftest import RELEASE


def test_every_target_that_a_release_shipped_is_found():
    targets = (RELEASE.parent / "targets_of_format_1.txt").read_text().split()
    assert len(targets) > 200
    for target in targets:
        today = migrated_config({"part": {"_target_": target}}, 1)["part"]["_target_"]
        assert callable(resolve_name(today)), target


def test_a_users_target_is_left_alone():
    rule = {"_target_": "rejection.Mine", "base": {"_target_": "aggregators.coordinate.Median"}}
    assert migrated_config({"aggregator": rule}, 1)["aggregator"] == {
        "_target_": "rejection.Mine",
        "base": {"_target_": "byzlab.aggregators.median.Median"},
    }


def test_todays_format_is_unchanged_and_a_later_one_is_refused():
    config = {"aggregator": {"_target_": "aggregators.coordinate.Median"}}
    assert migrated_config(dict(config), FORMAT_VERSION) == config
    with pytest.raises(InputError, match="newer byzlab"):
        migrated_config(config, FORMAT_VERSION + 1)
