"""Graphs that are no plain chain: their schedule, and their results on every back end."""

import json
import pickle

import numpy as np
import pytest
from helpers import assert_close, assert_same_bits, network, on

import fastneuron as fn
from fastneuron.graph.graph import Graph, Inputs, Output
from fastneuron.graph.node import input_of, ordered
from fastneuron.graph.ops import OPS
from fastneuron.graph.schedule import scheduled

RUNNABLE = {name: op for name, op in OPS.items() if op.kernel}
SMOOTH = [name for name in RUNNABLE if not any(s in name for s in ("step", "greater", "argmax"))]


def model_of(y, dtype=np.float64, **options):
    width = next(node.width for node in ordered(y) if node.op == "input")
    return fn.Model(Graph(Inputs(width, np.dtype(dtype)), {"y": Output(y)}), **options)


def applied(rng, name, x, others):
    """The op on x, with any further operands from the others or constant."""
    op, outputs = OPS[name], int(rng.choice([1, 1, 2, 3, 7, 12, 17, 40, 70]))
    if name in ("dense", "products"):
        weights = rng.normal(size=(outputs if name == "dense" else 1, x.width)) / x.width**0.5
        return x.then(name, parameter=x.dense(weights, 0.1).parameter)
    if name == "select":
        return x.then(name, parameter=rng.integers(0, x.width, outputs))
    if name == "mirror":
        return x.then("sum").then(name)
    if name == "concat":
        return x.then(name, others[rng.integers(len(others))])
    if name == "divide":
        return x / (x.then("abs").then("sum") + 1)
    fitting = [each for each in others if x.width == 1 or each.width in (1, x.width)]
    first = fitting[rng.integers(len(fitting))]
    width = max(x.width, first.width)
    choices = [first, first, rng.normal(size=width), rng.normal()]
    operands = [x, *(choices[k] for k in rng.integers(0, 4, op.operands - 1))]
    if name == "where":  # a condition must not hang on rounding
        return x.then("is_nan").then(name, *operands[1:]) + x
    operands = operands[::-1] if rng.random() < 0.3 else operands
    return type(x)(name, *operands, parameter=op.alpha)


def random_graph(rng, names):
    nodes = [input_of(int(rng.choice([1, 2, 5, 9, 16, 33, 100, 210])))]
    for _ in range(rng.integers(1, 9)):
        x = nodes[-1] if rng.random() < 0.8 else nodes[rng.integers(len(nodes))]
        if rng.random() < 0.1:
            x = x - rng.normal(size=x.width)
        name = "dense" if rng.random() < 0.3 else str(rng.choice(names))
        nodes.append(applied(rng, name, x, nodes))
    return nodes[-1]


def test_random_graphs_agree_with_their_definition(compiled, dtype, rng):
    for _ in range(150):
        model = model_of(random_graph(rng, SMOOTH), dtype)
        x = rng.uniform(-1, 1, (3, model.n_inputs))
        x[2, rng.integers(model.n_inputs)] = np.nan
        expected = on("python", model)(x)
        size = 1 + np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max()
        assert_close(model(x) / size, expected / size, dtype, slack=1000)


def test_a_row_has_the_same_bits_in_any_batch(compiled, dtype, rng, fuzz_rounds):
    for _ in range(fuzz_rounds // 6):
        model, rows = model_of(random_graph(rng, list(RUNNABLE)), dtype), rng.choice([2, 19, 300])
        x = rng.integers(-3, 4, (rows, model.n_inputs)).astype(dtype)
        alone = np.array([model(row) for row in x])
        for form in (x, np.asfortranarray(x), x.astype(np.int8), np.repeat(x, 2, axis=0)[::2]):
            assert_same_bits(model(form), alone)


def test_large_batches_and_sparse_rows(compiled, rng):
    sparse = pytest.importorskip("scipy.sparse")
    for _ in range(40):
        model = model_of(random_graph(rng, SMOOTH))
        x = rng.integers(-1, 2, (7, model.n_inputs)) / 2
        many = np.tile(x, (1 + 30_000 // model.n_inputs, 1))
        assert_same_bits(model(many)[-7:], model(x))
        np.testing.assert_allclose(model(sparse.csr_array(x)), model(x), 1e-8, 1e-8)


@pytest.mark.parametrize(
    "name", [name for name, op in RUNNABLE.items() if op.kernel == "broadcast"]
)
def test_arithmetic_is_exact_on_special_values(compiled, dtype, name):
    values = [-np.inf, -1.5, -0.0, 0.0, 1e-30, 0.1, 3, np.inf, np.nan]
    x = input_of(count := OPS[name].operands)
    model = model_of(type(x)(name, *(x.select([k]) for k in range(count))), dtype)
    rows = np.stack(np.meshgrid(*[values] * count), -1).reshape(-1, count)
    np.testing.assert_array_equal(model(rows), on("python", model)(rows))


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.slope])
def test_each_slope_is_its_derivative(name):
    op = OPS[name]
    alpha = [op.alpha] * (op.alpha is not None)
    for z in (-4.2, -0.7, 0.3, 2.9):
        rise = (op.define(z + 1e-6, *alpha) - op.define(z - 1e-6, *alpha)) / 2e-6
        assert op.slope(z, *alpha) == pytest.approx(rise, abs=1e-8)


def test_no_step_overwrites_a_value_that_is_still_needed(rng):
    for _ in range(500):
        schedule = scheduled(random_graph(rng, list(RUNNABLE)))
        held = {0: next(n for n in ordered(schedule.steps[0].node) if n.op == "input")}
        for step in schedule.steps:
            held.pop(step.spare, None)
            for slot, operand in zip(step.operands, step.node.operands, strict=True):
                assert operand.op == "constant" or held[slot] is operand
            held[step.result] = step.node
            assert max(step.result, step.spare) < schedule.slots


@pytest.mark.parametrize("hidden", [5, 9, 30, 100, 200])
def test_a_shallow_layer_into_a_neuron_has_the_bits_of_one_row(compiled, dtype, rng, hidden):
    for inputs in range(1, 5):
        x = input_of(inputs)
        h = x.dense(rng.normal(size=(hidden, inputs)), 0.1).then("relu")
        y = h.dense(rng.normal(size=(1, hidden)))
        rows = rng.normal(size=(211, inputs)).astype(dtype)
        # In the last two, the layer's values or its input are needed again.
        for output in (y, y + h.then("sum"), y + x.then("sum")):
            model = model_of(output, dtype)
            expected = np.array([model(row) for row in rows])
            assert_same_bits(model(rows), expected)
            assert_same_bits(model(np.asfortranarray(rows)), expected)


def test_a_chain_needs_two_slots(rng):
    assert scheduled(network(rng, (5, 9, 30, 4, 7, 3), np.float32, "tanh").graph.y).slots == 2


def test_a_deep_graph_needs_no_recursion(tmp_path):
    y = input_of(2)
    for _ in range(3000):
        y = y + y.then("relu").then("minimum", 1)
    fn.save(pickle.loads(pickle.dumps(model_of(y))), tmp_path / "deep")
    assert fn.load(tmp_path / "deep")([-1, 1]).tolist() == [-1, 3001]


def residual(rng, **options):
    x = input_of(3).then("scaling", parameter=fn.Scaling([1, 2, 3], 2))
    hidden = x.dense(rng.normal(size=(3, 3))).then("tanh")
    return model_of((x + hidden).dense(rng.normal(size=(2, 3))).then("softmax"), **options)


def test_a_general_model_has_every_method(backend, rng, tmp_path):
    model, x = residual(rng, features=list("abc"), classes=["u", "v"]), rng.normal(size=(9, 3))
    assert repr(model).startswith("Model(3 -> 2 by scaling dense tanh add dense softmax, features")
    assert model.predict(x).tolist() == [["u", "v"][k] for k in model.preactivation(x).argmax(1)]
    assert (model.predict(x, 0.2) == "v").tolist() == (model.predict_proba(x)[:, 1] > 0.2).tolist()
    assert model.replace(dtype="float32")(x).dtype == np.float32
    fn.save(model, tmp_path / "model")
    for copy in (fn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert_same_bits(copy.predict_log_proba(x), model.predict_log_proba(x))


def test_a_general_model_is_explained(backend, rng):
    model = residual(rng, features=list("abc"), classes=["u", "v"])
    why = fn.explain(model, {"a": 3, "b": 2, "c": 5})
    first, added, last = why.steps
    assert why.layers == (first, last) and last.output_names == ("u", "v")
    assert_close(added.y, np.array([1, 0, 1]) + first.y, np.float64)
    assert_close(last.products.sum(1) + last.bias, why.z, np.float64)
    assert "v1 = add(x, h1)" in repr(why)
    assert json.loads(json.dumps(why.to_dict()))["ops"][0]["op"] == "add"


def test_what_needs_layers_says_so(rng):
    model = residual(rng)
    for call in (fn.contributions, fn.geometry.distance, lambda m, x: fn.fit(x, [0], start=m)):
        with pytest.raises(TypeError, match="Model"):
            call(model, np.ones((1, 3)))
    with pytest.raises(ValueError, match="classes need an activation"):
        model_of(model.graph.y.select([1]), classes=["no", "yes"])
