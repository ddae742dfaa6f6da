import multiprocessing
import os
import subprocess
import sys
import threading

import pytest
import torch

import byzlab
from byzlab.core.compiling import compiling, suits_compiled
from byzlab.core.threads import kernel_map, parallel_map

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")


def test_workers_are_single_threaded_and_the_caller_is_not(set_threads):
    set_threads(3)
    assert parallel_map(lambda _: torch.get_num_threads(), range(9), CPU) == [1] * 9
    assert torch.get_num_threads() == 3


def test_nested_maps_do_not_deadlock(set_threads):
    set_threads(2)
    sums = parallel_map(lambda n: sum(parallel_map(abs, range(n), CPU)), range(5), CPU)
    assert sums == [0, 0, 1, 3, 6]


def test_kernels_keep_their_order_and_their_errors(set_threads):
    set_threads(3)
    all_three = threading.Barrier(3, timeout=60)

    def invert(number):
        all_three.wait()
        return 1 / number

    assert kernel_map(invert, [1, 2, 4, 5, 8, 10]) == [1, 0.5, 0.25, 0.2, 0.125, 0.1]
    for numbers in ([0, 1, 1], [1, 1, 0]):
        with pytest.raises(ZeroDivisionError):
            kernel_map(invert, numbers)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own(set_threads):
    set_threads(2)
    parallel_map(abs, range(4), CPU)
    child = multiprocessing.get_context("fork").Process(
        target=parallel_map, args=(abs, range(4), CPU), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_workers_know_whether_the_run_compiles(set_threads):
    set_threads(2)
    matrices = [torch.zeros(4, 1 << 16)] * 3
    with compiling(False):
        assert parallel_map(suits_compiled, matrices, CPU) == [False] * 3
    assert parallel_map(suits_compiled, matrices, CPU) == [True] * 3


ATTACKED = "attack=alie num_byzantine=4 pre=nnm aggregator=trimmed_mean"


@pytest.mark.parametrize(
    "settings",
    [
        "",
        f"{ATTACKED} num_clients=100",
        f"{ATTACKED} model=lenet",
        f"{ATTACKED} model=lenet engine=compiled",
        f"{ATTACKED} dataset=mnist local.steps=3",
        "dataset=mnist per_round=3 engine=compiled",
    ],
)
def test_bits_do_not_depend_on_the_number_of_threads(settings, set_threads, request):
    if "mnist" in settings:
        request.getfixturevalue("mnist_dir")
    outcomes = []
    for threads in (1, 3):
        set_threads(threads)
        simulation = byzlab.build(settings.split())
        outcomes.append((simulation.step(), simulation.server.model.sha256()))
    assert outcomes[0] == outcomes[1]


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is what reads the setting")
@pytest.mark.parametrize(
    ("chosen", "spins"),
    [({}, 5000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_openmp_spins_briefly_unless_the_user_has_chosen(chosen, spins):
    ours = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = ours | chosen | {"OMP_DISPLAY_ENV": "verbose"}
    words = [sys.executable, "-c", "import byzlab, torch"]
    ended = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in ended.stderr
