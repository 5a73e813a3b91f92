"""The compiled back ends against the Python one, and against each other bit for bit."""

import json
from itertools import product

import fingerprint
import numpy as np
import pytest
from helpers import assert_close, assert_same_bits, network, on

import fastneuron as fn
from fastneuron.graph.ops import ACTIVATIONS

VECTOR_BACKENDS = [name for name in fn.info().available if name in ("avx512", "avx2", "neon")]
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 21, 33, 50, 64, 97, 130, 200, 300]


def whole_numbers(rng, shape, dtype):
    return rng.integers(-9, 10, shape).astype(dtype)


def check_exactly(rng, dtype, rows, inputs, outputs):
    weights, bias = whole_numbers(rng, (outputs, inputs), dtype), whole_numbers(rng, outputs, dtype)
    x = whole_numbers(rng, (rows, inputs), dtype)
    expected = x.astype(int) @ weights.T.astype(int) + bias
    layer = fn.Layer(weights, bias)
    for form in (x, np.asfortranarray(x)):
        assert np.array_equal(layer(form), expected), (rows, inputs, outputs)


def test_every_remainder_of_inputs(compiled, dtype, rng):
    for inputs in [*range(1, 270), 1023, 1025, 2100]:
        for rows, outputs in [(1, 1), (37, 1), (1, 3), (21, 2), (9, 19)]:
            check_exactly(rng, dtype, rows, inputs, outputs)


def test_every_small_layer(compiled, dtype, rng):
    for inputs, outputs in product(range(1, 42), range(2, 10)):
        check_exactly(rng, dtype, 83, inputs, outputs)


def test_every_remainder_of_outputs(compiled, dtype, rng):
    for outputs in range(1, 150):
        for rows, inputs in [(1, 5), (7, 3), (70, 6), (1, 600), (19, 600)][
            : 5 if outputs < 35 else 3
        ]:
            check_exactly(rng, dtype, rows, inputs, outputs)


def test_every_remainder_of_rows(compiled, dtype, rng):
    for rows in [*range(135), *range(190, 195), *range(255, 259), *range(510, 515), 1100]:
        for inputs, outputs in [
            (1, 1),
            (3, 1),
            (7, 1),
            (40, 1),
            (200, 1),
            (90, 4),
            (5, 10),
            (4, 64),
        ]:
            check_exactly(rng, dtype, rows, inputs, outputs)


@pytest.mark.parametrize("sizes", [(70_000, 1), (300_000, 2), (1, 70_000), (1100, 1100)])
def test_very_wide_layers(compiled, dtype, rng, sizes):
    for rows in (1, 2, 17):
        check_exactly(rng, dtype, rows, *sizes)


@pytest.mark.parametrize("rows", [1, 2, 30, 33, 69])
def test_big_layers_split_by_outputs(compiled, dtype, rng, rows):
    model = network(rng, (700, 701, 333), dtype, scaling=fn.Scaling(1))
    x = rng.normal(size=(rows, 700))
    fn.set_num_threads(1)
    alone = model(x)
    fn.set_num_threads(3)
    for form in [x, np.asfortranarray(x)] * 15:  # only a burst of short calls wakes the helpers
        assert_same_bits(model(form), alone)


def test_sums_are_within_their_bound(compiled, dtype, rng):
    for inputs, outputs in [(3, 1), (16, 1), (100, 1), (1000, 1), (500, 7), (50, 40)]:
        weights = (rng.normal(size=(outputs, inputs)) * 10 ** rng.uniform(-3, 3, inputs)).astype(
            dtype
        )
        x = rng.normal(size=(20, inputs)).astype(dtype)
        layer = fn.Layer(weights)
        bound = (inputs + 2) * np.finfo(dtype).eps / 2 * (abs(x) @ abs(weights).T)
        assert (abs(layer(x) - on("python", layer)(x)) <= bound).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_matches_the_reference(compiled, dtype, rng, activation):
    for outputs in (1, 3, 17):
        layer = fn.Layer(np.eye(outputs, dtype=dtype), activation=activation)
        x = rng.normal(scale=3, size=(35, outputs)).astype(dtype)
        assert_close(layer(x), on("python", layer)(x), dtype, slack=8)


def random_model(seed, dtype):
    rng = np.random.default_rng(seed)
    sizes = rng.choice(WIDTHS, rng.integers(2, 5)).tolist()
    hidden = str(
        rng.choice(["relu"] * 8 + [a for a in ACTIVATIONS if "step" not in a and a != "exp"])
    )
    last = str(rng.choice(["identity", "sigmoid", "softmax", "log_softmax", "tanh", "relu"]))
    scaling = (
        fn.Scaling(rng.normal(size=sizes[0]), 2.0, fill=0.5, high=2.0) if seed % 3 == 0 else None
    )
    model = network(rng, sizes, dtype, hidden, last, scaling=scaling)
    return model, rng.normal(size=(rng.integers(150, 700), sizes[0])).astype(dtype)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_match_the_reference(compiled, dtype, seed):
    model, x = random_model(seed, dtype)
    assert_close(model(x)[-3:], on("python", model)(x[-3:]), dtype)


def test_a_row_has_the_same_bits_wherever_it_is(compiled, dtype):
    for seed in range(60):
        model, x = random_model(seed, dtype)
        whole = model(x)
        for rows in (1, 2, 3, 5, 8, 16, 17, 33, 64, 130):
            assert_same_bits(model(x[7 : 7 + rows]), whole[7 : 7 + rows])
            assert_same_bits(model(np.asfortranarray(x[:rows])), whole[:rows])
        assert_same_bits(model(x[5]), whole[5])
        assert_same_bits(model(x[5].tolist()), whole[5])
        assert_same_bits(model(np.asfortranarray(x)), whole)
        assert_same_bits(model(x[::-2]), whole[::-2])
        assert_same_bits(model(np.repeat(x, 2, axis=1)[:, ::2]), whole)


def test_thread_count_changes_no_bit(compiled, dtype):
    for seed in range(10):
        model, x = random_model(seed, dtype)
        x = np.tile(x, (20, 1))
        fn.set_num_threads(1)
        alone = model(x)
        for threads in (2, 3, 7):
            fn.set_num_threads(threads)
            assert_same_bits(model(x), alone)


@pytest.mark.skipif(len(VECTOR_BACKENDS) < 2, reason="needs two vector instruction sets")
def test_instruction_sets_give_the_same_bits(dtype):
    for seed in range(100):
        model, x = random_model(seed, dtype)
        first, *others = (on(name, model)(x) for name in VECTOR_BACKENDS)
        for other in others:
            assert_same_bits(other, first)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_stays_in_its_own_row(backend, dtype, rng, activation):
    for sizes in [(3, 1), (40, 1), (5, 7, 3)]:
        model = network(rng, sizes, dtype, activation, activation)
        x = rng.normal(size=(20, sizes[0])).astype(dtype)
        expected = model(x)
        x[4, -1] = expected[4] = np.nan
        assert_same_bits(model(x), expected)
        assert np.isnan(model(x[4])).all()


@pytest.mark.parametrize("width", [5, 9, 16, 21, 33, 70, 97, 193, 700])
def test_long_columns_give_the_bits_of_rows(compiled, rng, dtype, width):
    x = rng.normal(size=(width, 300_000 // width + 3)).astype(dtype).T
    model = network(rng, (width, 1), dtype, last="sigmoid")
    for method in (model, model.predict_proba):
        assert_same_bits(method(x), method(np.ascontiguousarray(x)))


@pytest.mark.parametrize("sizes", [(3, 1), (21, 1), (9, 5), (300, 7), (40, 20, 33)])
def test_a_table_beyond_the_cache_gives_the_bits_of_its_parts(compiled, rng, dtype, sizes):
    x = rng.random((2_200_000 // sizes[0] + 3, sizes[0]), dtype)
    model = network(rng, sizes, dtype, last="sigmoid" if sizes[-1] == 1 else "softmax")
    for method in (model, model.predict, model.predict_proba, model.predict_log_proba):
        assert_same_bits(method(x), np.concatenate([*map(method, np.array_split(x, 40))]))


@pytest.mark.parametrize("inputs", [65, 300, 4096, 4097])
def test_a_row_with_zeros_has_the_bits_of_a_batch(compiled, rng, dtype, inputs):
    model = network(rng, (inputs, 530, 70), dtype)
    x = rng.normal(size=(12, inputs)) * (rng.random((12, inputs)) < np.linspace(0, 1, 12)[:, None])
    x[3, 5] = np.nan
    assert_same_bits([*map(model, x.astype(dtype))], model(x))


@pytest.mark.parametrize("activation", ["identity", "relu"])
def test_a_zero_input_clears_the_sign_of_an_underflow(compiled, dtype, activation):
    weights, x = np.ones((530, 100), dtype), np.zeros((2, 100), dtype)
    x[:, 0] = np.finfo(dtype).tiny
    weights[-1, 0] = -x[0, 0]
    layer = fn.Layer(weights, activation=activation)
    assert not np.signbit(layer(x[0])).any()
    assert_same_bits(layer(x[0]), layer(x)[0])


@pytest.mark.parametrize("outputs", [2, 3, 5, 7, 10, 11, 13, 20, 24, 27, 40])
def test_heads_of_every_segment_count_and_remainder(compiled, rng, dtype, outputs):
    for inputs in (41, 127, 128, 203, 255, 257, 518, 1025):
        layer = network(rng, (inputs, outputs), dtype)
        x = rng.normal(size=(29, inputs)).astype(dtype)
        expected = np.array([*map(layer, x)])
        for rows in (2, 4, 5, 7, 9, 14, 29):
            check_exactly(rng, dtype, rows, inputs, outputs)
            assert_same_bits(layer(x[:rows]), expected[:rows])
            assert_same_bits(layer(np.asfortranarray(x[:rows])), expected[:rows])
        if len(VECTOR_BACKENDS) > 1 and compiled != "portable":
            assert_same_bits(on(VECTOR_BACKENDS[0], layer)(x), expected)


def test_a_result_is_written_nowhere_past_its_rows(compiled, rng, dtype):
    for inputs, outputs, rows in product((1, 5, 6), (2, 3, 9, 17, 70), (2, 7, 50)):
        layer, room = (
            network(rng, (inputs, outputs), dtype),
            np.full((rows + 20, outputs), 7, dtype),
        )
        x = rng.normal(size=(rows, inputs))
        assert_same_bits(layer(x, out=room[:rows]), [*map(layer, x)])
        assert (room[rows:] == 7).all()


@pytest.mark.parametrize("backend", VECTOR_BACKENDS, indirect=True)
def test_results_keep_their_pinned_bits(backend):
    assert fingerprint.hashes() == json.loads(fingerprint.GOLDEN.read_text())
