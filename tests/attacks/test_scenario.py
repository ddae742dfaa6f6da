from collections import Counter

import numpy as np
import pytest

import byzlab
from attacks.support.membership import Membership, assign
from attacks.support.timing import Timing
from byzlab.core.randomness import Keys
from byzlab.errors import InputError

MUDHOG = ["scenario=mudhog_exp1"]


def groups_of(*overrides):
    return {group.name: group for group in byzlab.build(overrides).adversary.groups}


def test_mudhog_levels_follow_the_paper_and_only_add_clients():
    earlier = {}
    for i in range(1, 7):
        simulation = byzlab.build([*MUDHOG, f"scenario.level={i}"])
        roles = simulation.adversary.roles
        malicious = {"sign_flip": min(i, 5), "noise": i, "label_flip": i + 2}
        assert Counter(roles.values()) == {"unreliable": min(i, 4), **malicious}
        assert simulation.config["f"] == sum(malicious.values())
        assert simulation.adversary.byzantine == [c for c in roles if roles[c] != "unreliable"]
        assert earlier.items() < roles.items()
        earlier = roles


@pytest.mark.parametrize(("series", "sources"), [(1, [1]), (2, [1, 2, 3])])
def test_mudhog_flips(series, sources):
    flip = groups_of(f"scenario=mudhog_exp{series}")["label_flip"]
    assert (flip.attack.sources, flip.attack.target, len(flip.members)) == (sources, 7, 5)


def test_a_ranked_group_holds_the_most_of_its_class(caplog):
    ranked = ["scenario.label_flip.ranked_by_class=1", "scenario.label_flip.first_rank=2"]
    simulation = byzlab.build([*MUDHOG, "partition=dirichlet", *ranked])
    held = simulation.workload.data.class_counts()[:, 1]
    flippers = [c for c, role in simulation.adversary.roles.items() if role == "label_flip"]
    assert sorted(held[flippers]) == sorted(held)[-6:-1]

    named = ["scenario.label_flip.count=null", "scenario.label_flip.ids=[3,4]"]
    assert groups_of(*MUDHOG, *ranked, *named)["label_flip"].members == {3, 4}
    assert "scenario.label_flip is not ranked" in caplog.text


def test_ranking_passes_over_other_groups_and_refuses_what_it_cannot_fill():
    counts = np.array([[0, 5], [0, 9], [9, 5], [0, 7]])
    membership = Membership(count=2, ranked_by_class=1)
    assert membership.ranked(2, counts, {3}, "") == [1, 0]
    with pytest.raises(InputError, match="ranks 4 real clients, and 3 are free"):
        membership.ranked(4, counts, {3}, "")
    with pytest.raises(InputError, match="the classes are 0 to 0"):
        membership.ranked(2, counts[:, :1], (), "")


def test_a_group_is_overridden_and_swapped_from_the_command_line():
    groups = groups_of(
        *MUDHOG,
        "attack@scenario.noise=alie",
        "scenario.noise.z=2",
        "scenario.noise.count=7",
        "scenario.sign_flip.count=null",
        "scenario.sign_flip.fraction=0.1",
        "scenario.unreliable.count=null",
        "scenario.unreliable.ids=[39,0]",
    )
    assert (groups["noise"].attack.z, len(groups["noise"].members)) == (2, 7)
    assert len(groups["sign_flip"].members) == 4
    assert groups["unreliable"].members == {0, 39}


def test_groups_inherit_the_scenarios_timing():
    shared = ["scenario.start=7", "scenario.on_rounds=2", "scenario.off_rounds=1"]
    groups = groups_of(*MUDHOG, *shared, "scenario.noise.start=2", "scenario.noise.stop=6")
    assert groups["sign_flip"].timing == Timing(7, None, 2, 1)
    assert [r for r in range(1, 12) if groups["noise"].timing.covers(r)] == [2, 3, 5, 6]


def test_a_group_swapped_for_none_leaves_f_and_the_others_alone():
    full, baseline = byzlab.build(MUDHOG), byzlab.build([*MUDHOG, "attack@scenario.noise=none"])
    assert baseline.config["f"] == full.config["f"] == 11
    assert baseline.adversary.roles == {
        client: group for client, group in full.adversary.roles.items() if group != "noise"
    }


def test_one_group_is_the_same_run_as_a_plain_attack(play):
    group = ["scenario=custom", "+attack@scenario.a=gaussian", "+scenario.a.count=3"]
    plain = ["attack=gaussian", "num_byzantine=3"]
    assert (
        play(*group, "rounds=2")[1]["model_sha256"] == play(*plain, "rounds=2")[1]["model_sha256"]
    )


def test_raising_a_count_keeps_the_earlier_members_up_to_a_full_population():
    earlier = set()
    for count in range(16):
        members = assign({"a": count, "b": 3, "c": 2}, {"c": [4, 5]}, 20, Keys(0))
        assert earlier <= set(members["a"]) and len(members["a"]) == count
        assert len({client for ids in members.values() for client in ids}) == count + 5
        earlier = set(members["a"])


def test_members_follow_the_seed_and_not_the_order_of_groups():
    members = assign({"a": 3, "b": 9}, {}, 20, Keys(0))
    assert assign({"b": 9, "a": 3}, {}, 20, Keys(0)) == members
    assert assign({"a": 3, "b": 9}, {}, 20, Keys(1)) != members


@pytest.mark.parametrize(("fraction", "n", "size"), [(0.29, 100, 29), (0.35, 90, 32), (0, 9, 0)])
def test_a_fraction_rounds_to_the_nearest(fraction, n, size):
    assert Membership(fraction=fraction).size(n, None, "") == size


PINNED = "scenario.noise.count=null scenario.noise.ids="


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("attack=alie", "would ignore attack=alie"),
        ("attack.start=3", "would ignore attack.start"),
        ("num_byzantine=4", "has 11 malicious"),
        ("num_clients=13", "exceed the 13 clients"),
        ("scenario.level=7", "from 1 to 6"),
        ("scenario.level=0", "scenario.level"),
        ("+scenario.strat=2", "did you mean 'scenario.start'"),
        ("scenario.noise.std=-1", "scenario.noise.std"),
        ("scenario.noise.ids=[1]", "not count and ids"),
        ("scenario.noise.count=null", "set one of"),
        ("scenario.noise.count=-1", "scenario.noise.count"),
        ("scenario.noise.count=null scenario.noise.fraction=0.01", "none of the 40"),
        (f"{PINNED}[40]", "clients are 0 to 39"),
        (f"{PINNED}[1,1]", "1 twice"),
        (f"{PINNED}[1] scenario.sign_flip.count=null scenario.sign_flip.ids=[1]", "and so does"),
        ("scenario.start=5 scenario.noise.stop=4", "comes before"),
        ("scenario.on_rounds=2", "set together"),
        ("attack@scenario.noise=none scenario.noise.start=3", "would ignore scenario.noise.start"),
        ("+scenario.extra.count=1", "scenario.extra needs a _target_"),
        ("scenario=custom", "no groups"),
        ("scenario=custom +attack@scenario.a=ipm +scenario.a.count=1 +scenario.level=2", "a list"),
        ("scenario=none attack=alie", "no attackers"),
        ("scenario=none attack.start=2", "attack=none takes no settings"),
        ("scenario=none attack=alie num_byzantine=21", "exceeds the 20"),
    ],
)
def test_bad_scenarios(overrides, message):
    with pytest.raises(InputError, match=message):
        byzlab.build([*MUDHOG, *overrides.split()])


@pytest.mark.parametrize(("group", "message"), [("scenario", "no groups"), ("attack", "_target_")])
def test_an_empty_file_is_not_a_run_without_attackers(tmp_path, group, message):
    (tmp_path / group).mkdir()
    (tmp_path / group / "blank.yaml").touch()
    with pytest.raises(InputError, match=message):
        byzlab.build([f"{group}=blank", "num_byzantine=2"], config_dir=tmp_path)
