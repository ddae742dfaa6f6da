import torch

from byzlab.core.randomness import Keys

CPU = torch.device("cpu")


def test_keys_that_numpy_would_confuse_differ():
    keys = [("a", 1, 2), ("a", 1, 2, 0), ("a", 12), ("a", 2, 1), ("b", 1, 2)]
    assert len({Keys(0).rng(*key).random() for key in keys}) == len(keys)


def test_a_seeds_upper_bits_count_for_torch():
    draws = set()
    for seed in (1, 1 + 2**32):
        with Keys(seed).global_generators(CPU, "model"):
            draws.add(torch.rand(()).item())
    assert len(draws) == 2


def test_the_global_stream_is_restored():
    before = torch.get_rng_state()
    with Keys(0).global_generators(CPU, "model"):
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), before)
