import numpy as np

from byzlab.protocol import shares
from byzlab.protocol.messages import Share


def share(sender, values, exchange="now"):
    return Share(clients=[0], exchange=exchange, sender=sender, values=np.array(values, np.uint64))


def test_fixed_point_is_twos_complement():
    encoded = shares.encode(np.array([1.5, -0.25]), 8)
    assert encoded.tolist() == [384, 2**64 - 64]
    assert shares.decode(encoded, 8).tolist() == [1.5, -0.25]


def test_shares_sum_to_the_secret_and_each_is_uniform():
    secret = shares.encode(np.full(20_000, 0.5), 32)
    parts = list(shares.split(secret, 3))
    assert np.array_equal(sum(parts), secret)
    for part in parts:  # Each bit's mean has a deviation of 0.0035.
        bits = np.unpackbits(part.view(np.uint8)).reshape(-1, 64)
        assert np.abs(bits.mean(axis=0) - 0.5).max() < 0.03


def test_no_seed_repeats_a_share():
    def first():
        np.random.seed(0)
        return next(shares.split(np.zeros(4, np.uint64), 2))

    assert not np.array_equal(first(), first())


def test_an_early_share_is_buffered():
    inbox = shares.Inbox()
    inbox.receive(share(1, [5]))
    inbox.expect("now", {0: [0, 1]}, 1)
    inbox.receive(share(0, [2]))
    assert inbox.complete_sums("now", [0])[0].tolist() == [7]


def test_stale_repeated_foreign_and_malformed_shares_are_ignored(caplog):
    inbox = shares.Inbox()
    inbox.receive(share(1, [100], exchange="before"))
    inbox.expect("now", {0: [0, 1]}, 1)
    for sender, values in [(0, [2]), (0, [30]), (9, [40]), (1, [1, 1]), (1, [5])]:
        inbox.receive(share(sender, values))
    assert inbox.complete_sums("now", [0])[0].tolist() == [7]
    assert len(caplog.records) == 4


def test_an_incomplete_sum_is_never_given_out():
    inbox = shares.Inbox()
    inbox.expect("now", {0: [0, 1]}, 1)
    inbox.receive(share(0, [2]))
    assert inbox.complete_sums("now", [0]) == {}
