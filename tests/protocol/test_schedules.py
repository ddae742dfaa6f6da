from types import SimpleNamespace

import pytest
import torch

import byzlab
from byzlab.core.tasks import Task
from byzlab.protocol.schedules import Asynchronous

ASYNC = "schedule=asynchronous"


@pytest.fixture
def timed(tmp_path):
    """Overrides under which client c needs `seconds[c]`: 1 to send, and the rest to compute."""

    def timed(*seconds):
        # One batch of 8 is 24 passes, and logreg's 2,600 bytes go both ways.
        rows = [f"{c},{(s - 1) / 24},5200" for c, s in enumerate(seconds)]
        (tmp_path / "r.csv").write_text("\n".join(["client,seconds_per_sample,bandwidth", *rows]))
        work = ["model=logreg", "local.steps=1", "local.batch_size=8", f"num_clients={len(rows)}"]
        return [*work, "resources=file", f"resources.path={tmp_path / 'r.csv'}"]

    return timed


def play(rounds, *overrides):
    server = byzlab.build(overrides).server
    return [server.run_round() for _ in range(rounds)]


def times(reports):
    return [report.notes["simulated_seconds"] for report in reports]


def arrivals(reports):
    return [report.updates.ids.tolist() for report in reports]


def test_the_clock_is_three_passes_and_two_transfers(run):
    rates = ["resources=equal", "resources.seconds_per_sample=0.01", "resources.bandwidth=1300"]
    result = run("model=logreg", "num_clients=3", "local.epochs=2", "rounds=2", *rates)
    assert result.summary["simulated_seconds"] == pytest.approx(2 * (3 * 2 * 479 * 0.01 + 4))


def test_a_synchronous_round_waits_for_the_slowest(timed):
    assert times(play(2, *timed(4, 10, 7))) == [10, 20]


def test_a_deadline_discards_late_replies(timed):
    (report,) = play(1, *timed(4, 10, 7), "schedule.deadline=8")
    assert (arrivals([report]), report.notes) == ([[0, 2]], {"simulated_seconds": 8, "late": [1]})
    assert report.costs[1] == {"bytes_read": 2600, "bytes_written": 0, "local_computations": 0}
    assert times(play(1, *timed(4, 10, 7), "schedule.deadline=50")) == [10]


def test_over_selection_keeps_the_first_replies(timed):
    reports = play(1, *timed(13, 4, 10, 7), "per_round=2", "schedule.over_selection=1")
    assert (reports[0].selected, arrivals(reports), times(reports)) == ([0, 1, 2, 3], [[1, 3]], [7])


def test_dropouts_happen_at_their_rate_and_hold_the_round_to_its_deadline(timed):
    reports = play(10, *timed(*[4] * 40), "schedule.dropout=0.25", "schedule.deadline=9")
    assert 70 < sum(len(report.notes["dropouts"]) for report in reports) < 130  # 100 +- 8.7
    assert sorted(reports[0].notes["dropouts"] + arrivals(reports)[0]) == list(range(40))
    assert times(reports)[-1] == 90


@pytest.mark.parametrize("deadline", [8, 2])
def test_a_round_with_too_few_rows_is_skipped_and_recorded(timed, deadline):
    overrides = [*timed(4, 10, 7), f"schedule.deadline={deadline}", "aggregator=krum"]
    simulation = byzlab.build(overrides)
    before, row = simulation.server.model, simulation.step()
    assert "needs" in row["skipped"] and not simulation.done
    assert simulation.server.model is before


@pytest.mark.parametrize("redispatch", ["after_aggregating", "after_reply"])
def test_equal_speeds_and_a_full_count_are_synchronous(run, redispatch):
    shared = ["resources=equal", "local.steps=2", "rounds=3", "num_clients=8", "aggregator=median"]
    shared += ["attack=alie", "num_byzantine=2"]
    shared += ["per_round=6"] * (redispatch == "after_aggregating")
    count = 6 if redispatch == "after_aggregating" else 8
    one = run(*shared).summary
    other = run(*shared, ASYNC, f"schedule.count={count}", f"schedule.redispatch={redispatch}")
    for name in ("model_sha256", "simulated_seconds"):
        assert other.summary[name] == one[name]


def test_a_count_closes_the_round_and_staleness_is_counted(timed):
    reports = play(3, *timed(4, 10), ASYNC, "schedule.count=1")
    assert (arrivals(reports), times(reports)) == ([[0], [0], [1]], [4, 8, 10])
    assert [report.notes["staleness"] for report in reports] == [{0: 0}, {0: 0}, {1: 2}]
    assert reports[2].updates.staleness.tolist() == [2]


@pytest.mark.parametrize("aggregator", ["mean", "median"])
def test_a_stale_reply_starts_from_its_own_model_and_is_scaled(timed, aggregator):
    overrides = [*timed(4, 10), f"aggregator={aggregator}"]
    stale = play(3, *overrides, ASYNC, "schedule.count=1", "schedule.discount=2")[2]
    fresh = byzlab.build(overrides).server
    fresh.round = 3
    fresh.train_model(clients=[1])
    torch.testing.assert_close(stale.outcome.delta, fresh.update_model().outcome.delta / 9)


def test_the_staleness_limit_discards(timed):
    reports = play(3, *timed(4, 10), ASYNC, "schedule.count=1", "schedule.max_staleness=1")
    assert (arrivals(reports)[2], times(reports)[2], reports[2].notes["too_stale"]) == (
        [0],
        12,
        [1],
    )


def test_a_time_budget_closes_the_round(timed):
    reports = play(3, *timed(4, 7, 16), ASYNC, "schedule.time_budget=6")
    assert (arrivals(reports), times(reports)) == ([[0], [0, 1], [0, 2]], [6, 12, 18])


def test_redispatch_after_each_reply_keeps_the_slots_full(timed):
    overrides = [*timed(4, 4, 4, 4), ASYNC, "per_round=1", "schedule.count=3"]
    (report,) = play(1, *overrides, "schedule.redispatch=after_reply")
    assert times([report]) == [12]
    assert report.selected == arrivals([report])[0] and len(report.selected) == 3


def test_a_second_reply_waits_for_the_next_round():
    length = SimpleNamespace(rounds=3)
    plan = SimpleNamespace(keys=None, layout=None, per_round=1, participants=[0], length=length)
    schedule = Asynchronous(plan, time_budget=10, redispatch="after_reply")
    first, second = Task(0, 1, None, None), Task(0, 2, None, None)
    schedule.dispatch(first, 11, draws=1)
    closed = []
    for round_number in (1, 2, 3):

        def refill(is_due=round_number == 2):
            if is_due and schedule.idle([0]):
                schedule.dispatch(second, 1, draws=1)

        closed.append([reply.task for reply in schedule.wait(round_number, refill)])
        schedule.close_round()
    assert closed == [[], [first], [second]]


def test_an_attack_sees_the_replies_that_it_arrives_with():
    attack = ["attack=alie", "attack.z=0", "num_byzantine=4", "schedule.discount=0"]
    flow = [ASYNC, "per_round=8", "schedule.count=6", "schedule.redispatch=after_reply"]
    simulation = byzlab.build(["model=logreg", *attack, *flow])
    updates = [simulation.server.run_round().updates for _ in range(4)]
    for rows in updates:
        lies = torch.tensor([c in simulation.adversary.byzantine for c in rows.ids])
        for row in rows.deltas[lies]:
            torch.testing.assert_close(row, rows.deltas[~lies].mean(dim=0))
    assert set(simulation.adversary.byzantine) & {c for rows in updates[1:] for c in rows.ids}


@pytest.mark.parametrize(
    "mode",
    [
        ["schedule.deadline=0.5", "schedule.over_selection=0.5", "schedule.dropout=0.2"],
        [ASYNC, "schedule.count=3", "schedule.dropout=0.1", "model.batch_norm=true"],
        [ASYNC, "schedule.time_budget=0.3", "schedule.redispatch=after_reply"],
        [ASYNC, "instructions=by_speed", "collection=secret_shared"],
    ],
)
def test_resume_keeps_the_replies_in_flight(resumes, mode):
    resumes(
        *mode, "per_round=8", "rounds=6", "local.momentum=0.5", "local.keep_state=true", after=3
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["schedule.over_selection=0.1"], "selects 22 of 20"),
        ([ASYNC, "per_round=4", "schedule.count=5"], "exceeds the 4 clients"),
        ([ASYNC, "schedule.count=2", "aggregator=krum"], "n = 2"),
    ],
)
def test_impossible_schedules_are_refused(overrides, message):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build(overrides)


def test_by_speed_gives_slower_clients_the_steps_that_fit(timed):
    # Ten steps need 31, 61 and 241 seconds, one of which is for sending.
    overrides = [*timed(4, 7, 25), "local.steps=10", "instructions=by_speed"]
    (median,), (tight,) = play(1, *overrides), play(1, *overrides, "instructions.seconds=20")
    assert median.updates.samples.tolist() == [80, 80, 16]
    assert tight.updates.samples.tolist() == [48, 24, 8]
