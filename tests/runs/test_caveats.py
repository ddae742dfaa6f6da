"""A run that did not do its job says so, or is refused beforehand."""

import pytest

import byzlab
from byzlab.report import table
from byzlab.runs.runner import execute

SMALL = ("model=logreg", "num_clients=8", "rounds=3")
# Logreg's 2,600 bytes go both ways in 1 second, and a batch of 8 takes 3 x 8 x 0.125 = 3 more.
FOUR_SECONDS = (
    *("resources=equal", "resources.bandwidth=5200", "resources.seconds_per_sample=0.125"),
    *("local.steps=1", "local.batch_size=8"),
)


@pytest.mark.parametrize(
    ("overrides", "field", "count", "mark", "footnote"),
    [
        ("aggregator=bulyan f=1 schedule.dropout=0.9", "rounds_skipped", 3, "ᵃ", "were skipped"),
        (
            "attack=inflate_size attack.size_factor=0 num_byzantine=8",
            *("rounds_idle", 3, "ᵇ", "did not move"),
        ),
        ("server.lr=0", "rounds_idle", 3, "ᵇ", "did not move"),
        ("attack=alie num_byzantine=2 f=1", "rounds_f_exceeded", 3, "ᵈ", "more attackers"),
        ("attack=alie num_byzantine=2 attack.start=4", "attack_idle", True, "ʰ", "no attacker"),
    ],
)
def test_it_reaches_the_summary_a_warning_and_every_table(
    run, caplog, overrides, field, count, mark, footnote
):
    result = run(*SMALL, *overrides.split())
    assert result.summary[field] == count
    assert caplog.messages[-1].startswith("warning: ")
    shown = table(result.path)
    for text in (repr(shown), shown.to_markdown()):
        assert text.count(mark) == 2 and footnote in text
    assert shown.to_latex().count(r"\textsuperscript") == 2 and footnote in shown.to_latex()
    assert shown.to_frame().caveats.tolist() == [field]


@pytest.mark.parametrize(
    ("overrides", "is_possible"),
    [
        ("schedule.deadline=3.99", False),
        ("schedule.deadline=4.01", True),
        ("schedule.deadline=0.99 instructions=by_speed", False),
        ("schedule=asynchronous schedule.time_budget=1.3", False),
        ("schedule=asynchronous schedule.time_budget=1.4", True),
    ],
)
def test_a_deadline_that_nobody_can_meet_is_refused(run, tmp_path, overrides, is_possible):
    if is_possible:
        assert run(*SMALL, *FOUR_SECONDS, *overrides.split()).summary["rounds_skipped"] < 3
    else:
        with pytest.raises(byzlab.InputError, match=r"no client can reply.*(4 to 4|1 to 1) sim"):
            run(*SMALL, *FOUR_SECONDS, *overrides.split())
        assert not list(tmp_path.iterdir())


def test_so_is_one_that_too_few_can_meet(run, tmp_path):
    rows = [f"{client},{int(client > 1)},1e9" for client in range(8)]
    (tmp_path / "r.csv").write_text("\n".join(["client,seconds_per_sample,bandwidth", *rows]))
    timed = "resources=file", f"resources.path={tmp_path / 'r.csv'}", "schedule.deadline=1"
    with pytest.raises(byzlab.InputError, match="only 2 clients can reply in time"):
        run(*SMALL, *timed, "aggregator=krum")


@pytest.mark.slow
def test_a_killed_worker_is_started_again_and_counted(run, tmp_path):
    pytest.importorskip("grpc")
    spawning = "transport=grpc", "transport.spawn=2", f"results_dir={tmp_path / 'grpc'}"
    simulation = byzlab.build([*SMALL, *spawning])

    def kill(row):
        if row["round"] == 1:
            worker = simulation.server.pool.transport._spawned.processes[1]
            worker.kill()
            worker.wait()

    summary = execute(simulation, [kill]).summary
    assert (summary["workers_restarted"], summary["replies_missing"]) == (1, 0)
    assert summary["model_sha256"] == run(*SMALL).summary["model_sha256"]
    assert "ᵍ a worker died" in repr(table(tmp_path / "grpc"))
