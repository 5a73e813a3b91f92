"""How a call's work is shared, for more threads than this machine may have."""

import numpy as np
import pytest
from helpers import assert_same_bits, network

import fastneuron as fn

SHAPES = [(2048, 128), (1024, 1024), (700, 1001, 333), (784, 128, 10), (16, 64, 64, 1), (30, 1)]


def program_of(model):
    return model._scorer("output", None).stages[0][0]


@pytest.mark.parametrize("sizes", SHAPES, ids=str)
def test_every_thread_that_is_woken_has_an_even_share(compiled, rng, dtype, sizes):
    program = program_of(network(rng, sizes, dtype))
    for threads in range(2, 257):
        for rows in (1, 2, 7, 50, 333, 2000, 10_007, 3_000_000):
            for shares in program.partition(rows, threads, int(rng.choice([1, 16, 192, 1024]))):
                assert len(shares) <= threads
                assert 0 < shares.max() <= 1.25 * shares.min(), (threads, rows)


@pytest.mark.parametrize("threads", [16, 64, 128])
@pytest.mark.parametrize(("sizes", "rows"), [((2048, 128), 2000), ((4096, 4096), 64)], ids=str)
def test_more_threads_get_more_shares(rng, sizes, rows, threads):
    [shares] = program_of(network(rng, sizes, np.float32)).partition(rows, threads, 192)
    assert len(shares) >= 0.9 * threads


def test_short_calls_wake_few_threads(rng):
    program = program_of(network(rng, (16, 64, 64, 1), np.float32))
    assert [len(program.partition(rows, 256, 64)[0]) for rows in (50, 1000)] < [2, 20]


@pytest.mark.parametrize("threads", [5, 64, 256])
def test_many_threads_change_no_bit(compiled, rng, threads):
    for sizes, rows in [((2048, 130), 700), ((600, 1001, 333), 37), ((30, 5), 300_000)]:
        model = network(rng, sizes, np.float32, "tanh")
        x = rng.standard_normal((rows, sizes[0]), np.float32)
        fn.set_num_threads(1)
        alone = model(x)
        fn.set_num_threads(threads)
        for form in (x, np.asfortranarray(x)):
            assert_same_bits(model(form), alone)
