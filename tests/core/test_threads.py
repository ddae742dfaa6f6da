import multiprocessing
import threading

import pytest
import torch

import byzlab
from byzlab.core import idle_threads
from byzlab.core.compiling import compiling, suits_compiled
from byzlab.core.errands import on_waiting_thread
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


def test_errands_and_their_errors_go_between_the_pieces_and_the_caller(set_threads):
    set_threads(2)
    cpu = torch.device("cpu")
    threads = parallel_map(lambda _: on_waiting_thread(threading.get_ident), range(9), cpu)
    assert threads == [threading.get_ident()] * 9
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: on_waiting_thread(lambda: 1 / n), range(9), cpu)


def test_an_interrupted_errand_leaves_no_thread_waiting(set_threads):
    def interrupt():
        raise KeyboardInterrupt

    set_threads(2)
    cpu, both = torch.device("cpu"), threading.Barrier(2, timeout=20)
    with pytest.raises(KeyboardInterrupt):
        parallel_map(lambda _: on_waiting_thread(interrupt), range(9), cpu)
    assert sorted(parallel_map(lambda _: both.wait(), range(2), cpu)) == [0, 1]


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
def test_forked_children_get_threads_of_their_own(set_threads):
    set_threads(4)
    parallel_map(abs, range(4), CPU)
    fork = multiprocessing.get_context("fork")
    for _ in range(4):  # Many at once, since the threads that a child starts may race.
        children = [
            fork.Process(target=parallel_map, args=(abs, range(4), CPU), daemon=True)
            for _ in range(12)
        ]
        for child in children:
            child.start()
        for child in children:
            child.join(30)
        assert [child.exitcode for child in children] == [0] * 12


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


def test_a_second_openmp_team_is_held_only_while_the_maps_are_in_use(set_threads, monkeypatch):
    def holders():
        return [thread for thread in threading.enumerate() if thread.name == "byzlab-openmp"]

    set_threads(2)
    monkeypatch.setattr(idle_threads, "_LINGER", 0.3)
    for _ in range(3):
        parallel_map(abs, [1, -1], torch.device("cpu"))
    [holder] = holders()
    holder.join(30)
    assert not holders()
