import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, assert_same_bits, network
from scipy import sparse

import fastneuron as fn

NAMES = ["price", "volume", "news"]
TRADER = fn.Neuron([0.5, 0.3, 0.4], -0.5, "sigmoid", features=NAMES, classes=["SELL", "BUY"])


def test_a_neuron_as_a_table():
    assert str(fn.explain(TRADER, {"news": 0.6, "price": 1.2, "volume": 0.8})).splitlines() == [
        "sigmoid",
        "  input           value  weight   product",
        "  price             1.2     0.5       0.6",
        "  volume            0.8     0.3      0.24",
        "  news              0.6     0.4      0.24",
        "  bias                               -0.5",
        "  z                                  0.58",
        "  y = sigmoid(z)                 0.641067",
        "",
        "Decision: BUY",
    ]


def test_a_network_as_data(backend, rng, dtype):
    scaling = fn.Scaling(rng.normal(size=30), 2, fill=0.5, high=1)
    model, row = (
        network(rng, (30, 40, 1, 5), dtype, "tanh", "softmax", scaling=scaling),
        rng.normal(size=30),
    )
    row[3] = np.nan
    trace = fn.explain(model, row)
    assert_same_bits(trace.z, model.preactivation(row))
    assert_same_bits(trace.y, model(row))
    assert trace.decision == model.predict(row)
    for layer in trace.layers:
        assert_close(layer.products.sum(axis=1) + layer.bias, layer.z, dtype)
    assert_same_bits(trace.layers[1].inputs, trace.layers[0].y)
    assert json.loads(json.dumps(trace.to_dict()))["y"] == trace.y.tolist()
    assert all(word in str(trace) for word in ("Input scaling", "fill", "Layer 3 of 3", "34 more"))
    assert "more" not in str(fn.explain(model, row, top=40))


def test_the_largest_terms_are_kept_and_the_rest_summed():
    lines = str(fn.explain(fn.Neuron([1, -9, 2, 5]), [1, 1, 1, 1], top=2)).splitlines()
    assert [line.split() for line in lines[2:5]] == [
        ["x2", "1", "-9", "-9"], ["x4", "1", "5", "5"], ["2", "more", "3"],
    ]  # fmt: skip


def test_every_kind_of_row():
    frame = pd.DataFrame([[0.6, 0.8, 1.2]], columns=NAMES[::-1])
    for row in (frame, frame.iloc[0], [[1.2, 0.8, 0.6]], sparse.csr_array([[1.2, 0.8, 0.6]])):
        assert fn.explain(TRADER, row).y == TRADER([1.2, 0.8, 0.6])
    assert fn.explain(fn.Network([fn.Neuron(2.0, 1.0, np.square), fn.Neuron(-1.0)]), 3).y == -49
    assert fn.explain(TRADER, [np.nan, 0, 0]).decision is None
    with pytest.raises(ValueError, match="one row, but got 2"):
        fn.explain(TRADER, np.ones((2, 3)))


def test_names_stay_text():
    names = ["<script>alert(1)</script>", "a & b", "line\nbreak\x1b[31m"]
    trace = fn.explain(TRADER.replace(features=names, classes=["<i>", "<img src=x>"]), [1, 1, 1])
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(trace._repr_html_())
    assert tags == {"div", "b", "table", "tr", "th", "td"}
    assert {*names[:2], "Decision: <img src=x>"} <= set(texts)
    assert "\x1b" not in str(trace)


@pytest.mark.parametrize("width", [1, 3, 8, 16, 21, 67])
def test_contributions_are_the_products(backend, rng, dtype, width):
    weights, x = (rng.normal(size=(rows, width)).astype(dtype) for rows in (3, 70))
    for rows in (x, np.asfortranarray(x), x[0], x[:0], x.reshape(2, 35, -1), x[::-3].astype("f2")):
        plain = rows.astype(dtype)
        assert_same_bits(fn.contributions(fn.Neuron(weights[0]), rows), plain * weights[0])
        assert_same_bits(fn.contributions(fn.Layer(weights), rows), plain[..., None, :] * weights)


def test_contributions_add_up_to_z_after_scaling(compiled, rng):
    scaling = fn.Scaling([1.7e9, 0, 3], [1e3, 2, 1], fill=1)
    layer = fn.Layer(rng.normal(size=(2, 3)), [1, 2], "tanh", scaling=scaling)
    x = rng.normal(size=(40_000, 3)) * scaling.scale + scaling.mean
    x[::7, 1] = np.nan
    assert_close(fn.contributions(layer, x).sum(-1) + layer.bias, layer.preactivation(x), float)


def test_contributions_keep_their_container(rng):
    frame = pd.DataFrame(rng.normal(size=(4, 3)), index=[*"wxyz"], columns=NAMES)
    pd.testing.assert_frame_equal(
        fn.contributions(TRADER, frame[NAMES[::-1]]), frame * TRADER.weights
    )
    shares = fn.contributions(TRADER, sparse.csc_array(frame.to_numpy()))
    assert_same_bits(shares.toarray(), frame.to_numpy() * TRADER.weights)
    assert fn.contributions(fn.Layer(np.ones((2, 3))), frame).shape == (4, 2, 3)
    assert fn.contributions(fn.Neuron(2.0), [1, 4]).tolist() == [2, 8]
    assert pickle.loads(pickle.dumps(TRADER)).features == TRADER.features
    with pytest.raises(TypeError, match="explain"):
        fn.contributions(fn.Network([TRADER]), frame)
