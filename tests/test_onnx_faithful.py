"""An ONNX import gives ONNX Runtime's answers, in the corners too, or is refused."""

import numpy as np
import pytest
from helpers import assert_close
from test_onnx import CONSTANTS, graph, helper, numpy_helper, onnx, onnxruntime, run

import fastneuron as fn

reference = pytest.importorskip("onnx.reference")
NUMBERS = {"tiny": 1e-6, "most": 1 - 1e-6, "floor": -20, "minus": -1, "two": 2, "epoch": 1.7e9}
NUMBERS |= {"root": 2**0.5, "near_root": 1.414, "rate": 1.702, "eye": np.eye(4)}


def source(body, shape="N,4", opset=13, given="float", outputs="float y", **constants):
    model = onnx.load_model_from_string(graph(body, shape, opset, outputs))
    model.graph.input[0].type.tensor_type.elem_type = getattr(onnx.TensorProto, given.upper())
    constants = {name: np.float32(value) for name, value in NUMBERS.items()} | constants
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return model.SerializeToString()


@pytest.mark.parametrize("start", ["z = MatMul (x, eye);", "z = Identity (x);"])
@pytest.mark.parametrize(
    "body",
    [
        "y = Clip (z, tiny)",
        "p = Sigmoid (z); y = Clip (p, tiny, most)",
        "c = Clip (z, floor); y = Exp (c)",
        "y = Clip (z, minus, one)",
        "c = Sub (z, epoch); y = Clip (c, minus, one)",
        "h = Mul (z, rate); s = Sigmoid (h); y = Mul (z, s)",
    ],
)
def test_small_clamps_and_near_misses_run_as_written(backend, start, body):
    file, x = source(start + body), np.float32([[-50, 1e-8, 0, 50], [1.7e9, -3, 0.5, 2]])
    [expected] = run(file, x)
    model = fn.from_onnx(file)
    np.testing.assert_allclose(model(x), expected, rtol=1e-5, atol=1e-30)
    assert body.count("most") == 0 or model(x).max() < 1


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("d = Div (z, root); e = Erf (d); p = Add (e, one); h = Mul (half, z); y = Mul (p, h)",
         "gelu"),
        ("n = Neg (z); e = Exp (n); p = Add (one, e); y = Div (z, p)", "silu"),
        ("c = Greater (z, zero); h = Mul (z, half); y = Where (c, z, h)", "leaky_relu"),
        ("y = Max (zero, z)", "relu"),
        ("s = ReduceLogSumExp <axes=[1]> (z); y = Sub (z, s)", "log_softmax"),
    ],
)  # fmt: skip
def test_an_activation_is_recognised_by_its_structure(rng, body, name):
    file, x = source("z = MatMul (x, W);" + body), rng.normal(size=(9, 4)).astype("f4")
    model = fn.from_onnx(file)
    assert (type(model), model.activation) == (fn.Layer, name)
    assert_close(model(x), run(file, x)[0], np.float32)


def test_a_formula_with_another_constant_is_not_that_activation():
    body = "d = Div (x, near_root); e = Erf (d); p = Add (e, one); y = Mul (p, x)"
    with pytest.raises(ValueError, match="Erf"):
        fn.from_onnx(source(body))


def test_a_large_mean_is_subtracted_before_the_weights(backend):
    file = source("a = Abs (x); c = Sub (a, epoch); y = MatMul (c, W)")
    x = np.float32([[1.7e9, 1.7e9 + 128, 1.7e9, 1.7e9]])
    assert_close(fn.from_onnx(file)(x) / 128, CONSTANTS["W"][1:2], np.float32)
    huge = source(
        "s = Mul (x, small); c = Add (s, epoch); y = MatMul (c, eye)", small=np.float32(1e-30)
    )
    assert_close(fn.from_onnx(huge)(x), run(huge, x)[0], np.float32)


def test_arithmetic_outside_a_layer_rounds_as_written(backend, rng):
    model = source("d = Div (x, k); s = Sub (d, k); y = Mul (s, k)", given="double", k=49.0)
    x = rng.normal(size=(50, 4))
    assert np.array_equal(fn.from_onnx(model)(x), (x / 49 - 49) * 49)


def test_a_row_with_every_class_masked_has_no_probabilities(backend):
    x = np.float32([[-np.inf] * 4, [-np.inf, 0, 0, -np.inf]] * 20)
    for body in ("y = Softmax (x)", "y = LogSoftmax (x)"):
        model = fn.from_onnx(source(body))
        assert np.isnan(model(x)[::2]).all() and np.isnan(model(x[0])).all()
        assert not np.isnan(model(x)[1::2]).any()


def test_a_dueling_head_and_a_backward_slice(rng):
    body = "a = MatMul (x, W); v = ReduceMean <axes=[1]> (a); d = Sub (a, v);"
    body += "y = Slice (d, before, further, second, last)"
    file, x = source(body, before=[-9], further=[-99]), rng.normal(size=(5, 4)).astype("f4")
    assert_close(fn.from_onnx(file)(x), run(file, x)[0], np.float32)


def test_infinity_stays_in_its_own_value(backend):
    doubled = fn.from_onnx(source("e = Exp (x); y = Mul (e, two)"))
    assert doubled([100, 0, 0, 0]).tolist() == [np.inf, 2, 2, 2]
    squashed = fn.from_onnx(source("t = Tanh (x); y = MatMul (t, W)"))
    assert_close(squashed([np.inf, 0, 0, 0]), CONSTANTS["W"][0], np.float32)


@pytest.mark.filterwarnings("ignore")
def test_multi_label_probabilities_are_not_normalised(rng):
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    x = rng.normal(size=(80, 4)).astype("f4")
    for labels in (2, 3):
        fitted = OneVsRestClassifier(LogisticRegression()).fit(x, 1 * (x[:, :labels] > 0))
        model = fn.from_onnx(to_onnx(fitted, x[:1]), output="output_probability")
        assert_close(model.predict_proba(x), fitted.predict_proba(x), np.float32)
        assert np.array_equal(model.predict(x), fitted.predict(x))


def test_a_linear_classifier_without_a_normalizer(rng, tmp_path):
    weights = ", ".join(map(str, CONSTANTS["Wt"].ravel()))
    body = f"""label, y = ai.onnx.ml.LinearClassifier <coefficients=[{weights}],
        intercepts=[1.0, 2.0, 3.0], classlabels_ints=[7, 8, 9], post_transform="LOGISTIC"> (x)"""
    file, x = source(body, outputs="int64 label, float y"), rng.normal(size=(9, 4)).astype("f4")
    labels, probabilities = run(file, x)
    fn.to_onnx(fn.from_onnx(file), tmp_path / "again.onnx")
    for model in map(fn.from_onnx, (file, tmp_path / "again.onnx")):
        assert np.array_equal(model.predict(x), labels)
        assert_close(model.predict_proba(x), probabilities, np.float32)


@pytest.mark.parametrize(
    ("body", "given", "message"),
    [
        ("d = Div (x, k); y = Cast <to=1> (d)", "int64", "Div.*int64"),
        ("d = Sub (x, byte); y = Cast <to=1> (d)", "uint8", "Sub.*uint8"),
        ("h = Cast <to=10> (x); y = Cast <to=1> (h)", "float", "float16"),
        ("s = Cast <to=1> (x); d = Cast <to=11> (s); y = Relu (d)", "double", "casting an input"),
        ("z = MatMul (x, W); a = ArgMax <axis=1> (z); y = Gather (V, a)", "float", "one entry"),
        ("y = ReduceSum (x, none)", "float", "across rows"),
        ("z = Mul (x, cube); y = Softmax <axis=1> (z)", "float", "across rows"),
    ],
)
def test_what_would_be_misread_is_refused(body, given, message):
    constants = {"k": 2, "byte": np.uint8(9), "none": np.zeros(0, int)}
    with pytest.raises(ValueError, match=message):
        fn.from_onnx(source(body, given=given, cube=np.ones((1, 1, 4), "f4"), **constants))


def test_an_input_of_unknown_shape_is_refused():
    model = onnx.load_model_from_string(source("y = Sub (x, m)"))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(ValueError, match="no fixed row size"):
        fn.from_onnx(model)


def test_element_types_choose_the_dtype():
    scaler = "y = ai.onnx.ml.Scaler <offset=[1.7e9], scale=[1.0]> (x)"
    assert fn.from_onnx(source(scaler, given="double"))([1.7e9 + 50] * 4).tolist() == [50] * 4
    for body, given in [
        ("z = MatMul (x, W); c = CastLike (wide, z); y = Mul (z, c)", "float"),
        ("z = MatMul (x, W); a = ArgMax <axis=1> (z); y = Gather (names, a)", "float"),
        ("s = Cast <to=1> (x); y = MatMul (s, W)", "double"),
        ("s = Cast <to=1> (x); y = MatMul (s, W)", "uint8"),
    ]:
        file = source(body, opset=15, given=given, wide=2.0, names=[0.5, 1.5, 2.5])
        assert fn.from_onnx(file).dtype == np.float32


def test_the_largest_of_some_flags_is_the_first_that_is_set(rng):
    body = "z = MatMul (x, W); g = Greater (z, zero); c = Cast <to=1> (g);"
    file = source(body + "y = ArgMax <axis=1, keepdims=0> (c)", outputs="int64 y")
    x = rng.normal(size=(50, 4)).astype("f4")
    assert np.array_equal(fn.from_onnx(file).predict(x), run(file, x)[0])


def test_rare_forms_of_broadcasting_and_reduction(rng):
    x = rng.normal(size=(5, 2, 2)).astype("f4")
    old = source("y = Add <broadcast=1, axis=1> (x, pair)", "N,2,2", 6, pair=np.float32([1, 5]))
    expected = x + np.float32([[1], [5]])
    assert_close(fn.from_onnx(old)(x.reshape(5, 4)), expected.reshape(5, 4), np.float32)
    idle = source("y = ReduceSum <noop_with_empty_axes=1> (x, none)", none=np.zeros(0, int))
    assert fn.from_onnx(idle)([1, 2, 3, 4]).tolist() == [1, 2, 3, 4]


UNARY = """Relu Sigmoid Tanh Neg Abs Softplus Exp Elu LeakyRelu HardSigmoid Softmax LogSoftmax
    Identity Flatten Transpose Erf Log Sign""".split()  # noqa: SIM905
RESHAPES = [[0, -1], [0, 2, -1], [-1, 2]]
BINARY = ["Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"]


class RandomGraph:
    """Grows node by node, keeping those that the onnx package's own evaluator can run."""

    def __init__(self, rng, x):
        self.rng, self.nodes, self.constants, self.values = rng, [], [], {"x": x}

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def numbers(self, *shape):
        special = np.full(shape, self.pick([0, 1, -1, 0.5, 2]))
        return self.constant(np.float32(self.pick([special, *self.rng.normal(size=(2, *shape))])))

    def like(self, shape):
        shapes = [(), shape[-1:], (1,) * len(shape), (1, *shape[1:]), (1, 1, *shape[-1:]), shape]
        return self.pick([self.numbers(*self.pick(shapes)), self.pick(list(self.values))])

    def proposal(self):
        x = self.pick([*self.values, *[list(self.values)[-1]] * 2 * len(self.values)])
        shape, axis = self.values[x].shape or (1,), int(self.pick([-1, -1, 1, 1, 2, 0]))
        size, unary = int(self.rng.integers(1, 6)), self.pick(UNARY)
        return self.pick([
            lambda: [("MatMul", [x, self.numbers(shape[-1], size)], {})],
            lambda: [("Gemm", [x, self.numbers(shape[-1], size), self.like((7, size))],
                      {"beta": 0.5})],
            lambda: [(unary, [x], {"axis": axis} if "Softmax" in unary else {})],
            lambda: [(unary, [x], {})],
            lambda: [(self.pick(BINARY), [x, self.like(shape)], {})],
            lambda: [(self.pick(BINARY), [self.like(shape), x], {})],
            lambda: [("Clip", [x, self.numbers(), self.numbers()][: self.pick([2, 3])], {})],
            lambda: [("Concat", [x, self.pick(list(self.values))], {"axis": axis})],
            lambda: [("Gather", [x, self.constant(self.rng.integers(-2, 2, size))],
                      {"axis": axis})],
            lambda: [("ReduceSum", [x, self.constant([axis])], {"keepdims": size % 2})],
            lambda: [("Reshape", [x, self.constant(self.pick(RESHAPES))], {})],
            lambda: [(self.pick(["Greater", "LessOrEqual"]), [x, self.numbers()], {}),
                     ("Where", [f"v{len(self.nodes)}", self.like(shape), x], {})],
        ])()  # fmt: skip

    def model(self, nodes):
        x = helper.make_tensor_value_info("x", 1, ["N", *self.values["x"].shape[1:]])
        y = helper.make_tensor_value_info(nodes[-1].output[0], 1, None)
        whole = helper.make_graph(nodes, "random", [x], [y], self.constants)
        return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)

    def grow(self):
        nodes = list(self.nodes)
        for operator, operands, attributes in self.proposal():
            nodes.append(helper.make_node(operator, operands, [f"v{len(nodes)}"], **attributes))
        try:
            [y] = reference.ReferenceEvaluator(self.model(nodes)).run(None, {"x": self.values["x"]})
        except Exception:
            return  # its shapes do not fit
        if y.size < 2000 and np.all(abs(y) < 1000):
            self.nodes, self.values[nodes[-1].output[0]] = nodes, y


@pytest.mark.filterwarnings("ignore")
def test_random_graphs_are_right_or_refused(rng, fuzz_rounds, tmp_path):
    onnxruntime.set_default_logger_severity(4)
    compared, rounds = 0, fuzz_rounds // 3
    for _ in range(rounds):
        x = rng.normal(size=[(7, 4), (7, 4), (7, 1), (7, 2, 3)][rng.integers(4)]).astype("f4")
        grown = RandomGraph(rng, x)
        for _ in range(rng.integers(1, 9)):
            grown.grow()
        try:
            file = grown.model(grown.nodes).SerializeToString()
            [expected] = run(file, x)
        except Exception:
            continue  # it has no nodes, or ONNX Runtime is stricter than the evaluator
        try:
            model = fn.from_onnx(file)
        except ValueError:
            continue
        rows, text = x.reshape(-1, model.n_inputs), onnx.printer.to_text(grown.model(grown.nodes))
        ours = model(rows).reshape(len(rows), -1)
        # A result may have a column for each row.
        layouts = [expected.reshape(ours.shape), expected.T.reshape(ours.shape)]
        assert any(np.allclose(ours, each, 1e-3, 1e-3) for each in layouts), text
        fn.to_onnx(model, tmp_path / "again.onnx")
        assert np.allclose(
            run(tmp_path / "again.onnx", rows)[0].reshape(ours.shape), ours, 1e-3, 1e-3
        ), text
        compared += 1
    assert compared > rounds / 2
