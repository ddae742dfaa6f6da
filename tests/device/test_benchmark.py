import pytest

from benchmarks import gpu


@pytest.mark.slow
def test_every_workload_of_the_gpu_benchmark_runs(stand_in, monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.timing._SECONDS_PER_TURN", 0)
    monkeypatch.setattr("benchmarks.timing._SETTLING", 0)
    monkeypatch.setattr("sys.argv", ["gpu", "--tiny", "--turns", "1"])
    assert gpu.main() == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[3:]]
    assert [row[0].removeprefix("| ") for row in rows] == list(gpu.SETTINGS)
    assert all(row[3].endswith("x") for row in rows)
