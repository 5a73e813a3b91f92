import os

import numpy as np
import pytest
from helpers import (
    SHARED,
    assert_close,
    linux,
    network,
    refusals_under_a_cap,
    unsanitized,
)

import fastneuron as fn
from fastneuron.graph.ops import ACTIVATIONS

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
from onnx import helper, numpy_helper, parser

RNG = np.random.default_rng(0)
SHAPES = {
    "W": (4, 3),
    "Wt": (3, 4),
    "b": (3,),
    "column": (3, 1),
    "m": (4,),
    "V": (3, 3),
    "K": (3, 1, 2, 2),
}
CONSTANTS = {name: RNG.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
CONSTANTS |= {
    name: np.float32(value) for name, value in {"zero": 0, "one": 1, "half": 0.5, "six": 6}.items()
}
CONSTANTS |= {
    "first": np.array([0]),
    "second": np.array([1]),
    "last": np.array([-1]),
    "picks": np.array([2, 0]),
}


def run(model, x):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, {session.get_inputs()[0].name: x})


def graph(body, shape="N,4", opset=13, outputs="float y"):
    text = f'<ir_version: 8, opset_import: ["": {opset}, "ai.onnx.ml": 1]>'
    text += f" g (float[{shape}] x) => ({outputs})"
    model = parser.parse_model(text + "{" + body.replace(";", "\n") + "}")
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), k) for k, v in CONSTANTS.items()
    )
    return model.SerializeToString()


@pytest.mark.parametrize("path", sorted(SHARED.glob("onnx/*.onnx")), ids=lambda path: path.stem)
def test_files_from_real_exporters(compiled, rng, path):
    model = fn.from_onnx(path)
    session = onnxruntime.InferenceSession(path)
    [described] = session.get_inputs()
    x = rng.normal(size=(20, model.n_inputs)).astype(np.float32)
    expected = [
        session.run(None, {described.name: row.reshape(1, *described.shape[1:])})[0][0] for row in x
    ]
    np.testing.assert_allclose(model(x), expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("body", "shape", "opset"),
    [
        ("y = Gemm <alpha=0.5, beta=2.0, transB=1> (x, Wt, b)", "N,4", 13),
        ("y = Gemm (x, W)", "7,4", 13),
        ("y = Gemm (x, W, one)", "N,4", 9),
        ("t = Transpose (x); y = Gemm <transA=1> (t, W, b)", "N,4", 13),
        ("t = Gemm <transB=1> (Wt, x, column); r = Relu (t); y = Transpose (r)", "N,4", 13),
        ("y = MatMul (x, m)", "N,4", 13),
        ("y = MatMul (Wt, x)", "4", 13),
        ("z = MatMul (x, W); y = Softmax (z)", "N,5,4", 13),
        ("f = Flatten (x); z = MatMul (f, W); u = Unsqueeze <axes=[2]> (z); y = Softmax (u)",
         "N,2,2", 11),
        ("t = Transpose <perm=[0,2,1]> (x); f = Flatten (t); y = MatMul (f, W)", "N,2,2", 13),
        ("s = Shape (x); n = Gather (s, first); c = Concat <axis=0> (n, last);"
         " f = Reshape (x, c); y = MatMul (f, W)", "N,2,2", 13),
        ("c = Conv (x, K, b); y = Tanh (c)", "N,1,2,2", 9),
        ("a = Sub (m, x); c = Div (a, m); d = Clip (c, zero, one); y = MatMul (d, W)", "N,4", 13),
        ("z = MatMul (x, W); y = LeakyRelu (z)", "N,4", 13),
        ("z = MatMul (x, W); e = Elu (z); s = Mul (e, b); y = Add (s, half)", "N,4", 13),
        ("z = MatMul (x, W); h = Mul (z, half); y = Max (z, h)", "N,4", 13),
        ("z = MatMul (x, W); y = Clip (z, zero)", "N,4", 13),
        ("z = MatMul (x, W); y = PRelu (z, half)", "N,4", 13),
        ("z = MatMul (x, W); y = HardSigmoid (z)", "N,4", 13),
        ("z = MatMul (x, W); s = Softmax (z); y = Log (s)", "N,4", 13),
        ("z = MatMul (x, W); e = Exp (z); s = ReduceSum (e, second); y = Div (e, s)", "N,4", 13),
        ("z = MatMul (x, W); e = Exp (z); p = Add (e, one); y = Log (p)", "N,4", 13),
        ("z = MatMul (x, W); h = Mul (z, six); s = Sigmoid (h); y = Mul (h, s)", "N,4", 13),
        ("z = MatMul (x, W); s = Sigmoid (z); n = Mul (s, b); y = Mul (z, n)", "N,4", 13),
        ("z = MatMul (x, W); s = Softmax (z); y = Gather <axis=1> (s, picks)", "N,4", 13),
        ("r = Relu (x); z = MatMul (r, W); t = Tanh (z); y = Sigmoid (t)", "N,4", 13),
        ("z = MatMul (x, W); y = Clip (z, zero, six)", "N,4", 13),
        ("z = MatMul (x, W); y = PRelu (z, b)", "N,4", 13),
        ("z = MatMul (x, W); r = MatMul (z, V); y = Add (z, r)", "N,4", 13),
        ("z = MatMul (x, W); s = Softplus (z); t = Tanh (s); y = Mul (z, t)", "N,4", 13),
        ("a, c = Split <axis=1> (x); j = Concat <axis=1> (c, a); y = MatMul (j, W)", "N,4", 13),
    ],
)  # fmt: skip
def test_spellings(rng, body, shape, opset):
    source = graph(body, shape, opset)
    x = rng.normal(size=[int(size) for size in shape.replace("N", "9").split(",")]).astype("f4")
    [expected] = run(source, x)
    assert_close(fn.from_onnx(source)(x.reshape(-1, 4)).ravel(), expected.ravel(), np.float32)


def test_an_input_stored_by_columns(rng):
    source, x = graph("y = Gemm <transA=1> (x, W, b)", "4,N"), rng.normal(size=(9, 4)).astype("f4")
    assert_close(fn.from_onnx(source)(x), run(source, x.T)[0], np.float32)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z = MatMul (x, W); y = Sin (z)", "operator Sin"),
        ("z = MatMul (x, W); y = Erf (z)", "Erf is supported only where it spells out"),
        ("z = MatMul (x, W); y = Pow (z, half)", "Pow.*constant powers"),
        ("z = MatMul (x, W); y = Softmax <axis=0> (z)", "Softmax.*across rows"),
        ("z = MatMul (x, W); y = Reshape (z, last)", "Reshape.*different rows"),
        ("z = MatMul (x, W); y = Cast <to=7> (z)", "Cast"),
        ("y = MatMul (x, V)", "do not fit"),
        ("y = MatMul (x, nothing)", "malformed"),
    ],
)
def test_refusals(body, message):
    with pytest.raises(ValueError, match=message):
        fn.from_onnx(graph(body))


def test_unrelated_outputs_need_a_choice():
    source = graph("y = MatMul (x, W); v = MatMul (x, m)", outputs="float y, float v")
    with pytest.raises(ValueError, match="output="):
        fn.from_onnx(source)
    assert isinstance(fn.from_onnx(source, output="v"), fn.Neuron)


def sklearn_sources():
    pytest.importorskip("skl2onnx")
    from sklearn import decomposition, impute, preprocessing
    from sklearn.pipeline import make_pipeline
    from test_sklearn import CLASSIFIERS, linear

    yield from CLASSIFIERS
    yield make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), CLASSIFIERS[0])
    yield make_pipeline(preprocessing.MinMaxScaler(clip=True), decomposition.PCA(3), CLASSIFIERS[0])
    yield from (linear.Ridge(), linear.PoissonRegressor())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("zipmap", [True, False])
def test_skl2onnx(rng, dtype, classes, zipmap):
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    x = rng.normal(size=(90, 5)).astype(dtype)
    for source in sklearn_sources():
        y = x[:, :classes].argmax(1) + 5
        source.fit(x, y)
        options = {"zipmap": False} if hasattr(source, "predict_proba") and not zipmap else None
        try:
            exported = to_onnx(source, x[:1], options=options)
        except NotImplementedError:
            assert dtype == np.float64  # skl2onnx has some models in float32 alone
            continue
        # For this one skl2onnx divides the raw margins by their sum, which no model means.
        margins = "OneVsRestClassifier(estimator=LinearSVC" in str(source)
        model = fn.from_onnx(exported, output=exported.graph.output[0].name if margins else None)
        # The file is what counts: skl2onnx changes the answers of a few two-class models.
        try:
            session = onnxruntime.InferenceSession(exported.SerializeToString())
        except Exception:
            assert dtype == np.float64  # ONNX Runtime has some operators in float32 alone
            continue
        labels, *scores = session.run(None, {"X": x})
        assert_close(model.predict(x).ravel(), labels.ravel(), np.float32)
        if hasattr(source, "predict_proba"):
            expected = [list(row.values()) for row in scores[0]] if zipmap else scores[0]
            assert_close(model.predict_proba(x), expected, np.float32)


def test_one_input_for_each_column(rng):
    to_onnx, pd = pytest.importorskip("skl2onnx").to_onnx, pytest.importorskip("pandas")
    from sklearn import compose, linear_model, pipeline, preprocessing

    frame = pd.DataFrame(rng.normal(size=(50, 3)).astype("f4"), columns=["a", "b", "c"])
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), ["c", "a"]), remainder="passthrough"
    )
    source = pipeline.make_pipeline(columns, linear_model.LogisticRegression()).fit(
        frame, frame["a"] > 0
    )
    model = fn.from_onnx(to_onnx(source, frame))
    assert_close(model.predict_proba(frame.iloc[:, ::-1]), source.predict_proba(frame), np.float32)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("named", [False, True])
def test_export_and_back(tmp_path, rng, dtype, activation, outputs, named):
    if outputs == 1 and "softmax" in activation:
        activation = "sigmoid"
    scaling = fn.Scaling([1, 2, 3, 4], 2, fill=0, low=-3) if named else None
    labelled = named and activation in (
        "identity",
        "step",
        "unit_step",
        "sigmoid",
        "softmax",
        "modified_huber",
    )
    options = {
        "features": list("abcd"),
        "classes": list("uvw")[: max(outputs, 2)] if labelled else None,
    }
    model = network(rng, (4, 6, outputs), dtype, activation, activation, scaling=scaling, **options)
    x, path = rng.normal(size=(30, 4)).astype(dtype), tmp_path / "model.onnx"
    x[0, 0] = np.nan if named else 0
    fn.to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    answers = [method(x) for method in (model, model.predict)]
    y, *decisions = run(path, x)
    assert_close(y, answers[0], dtype)
    if decisions:
        assert np.array_equal(decisions[0], answers[1])
    if decisions[1:]:
        assert_close(decisions[1], model.predict_proba(x), dtype)
    back = fn.from_onnx(path)
    assert (back.features, back.dtype) == (model.features, dtype)
    assert_close(back(x).ravel(), y.ravel(), dtype)
    if decisions:
        assert np.array_equal(back.predict(x), answers[1])


def test_a_callable_is_not_exported(tmp_path):
    with pytest.raises(ValueError, match="sin"):
        fn.to_onnx(fn.Neuron([1], activation=np.sin), tmp_path / "model.onnx")


@pytest.mark.parametrize("location", ["../secret", "absolute"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    (tmp_path / "secret").write_bytes(bytes(48))
    (tmp_path / "models").mkdir()
    model = onnx.load_model_from_string(graph("y = MatMul (x, W)"))
    location = str(tmp_path / "secret") if location == "absolute" else location
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "models/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="tensor 'W'"):
        fn.from_onnx(tmp_path / "models/m.onnx")


def oversized():
    for dims in ([2**20, 2**20], [2**14, 2**13], [-4, -3]):
        model = onnx.load_model_from_string(graph("y = MatMul (x, W)"))
        model.graph.initializer[0].dims[:] = dims
        yield model.SerializeToString()
    yield graph("y = Relu (x)", "N,2000000000")
    doubling = "".join(f"c{i + 1} = Concat <axis=-1> (c{i}, c{i});" for i in range(60))
    for start in ("c0 = Identity (m);", "c0 = Identity (x);", "c0 = MatMul (x, W);"):
        yield graph(start + doubling + "y = Add (x, c60)")
    long = onnx.load_model_from_string(graph("v0 = Relu (x)", outputs="float v60000"))
    long.graph.node.extend(
        helper.make_node("Relu", [f"v{i}"], [f"v{i + 1}"]) for i in range(60_000)
    )
    yield long.SerializeToString()


@linux
@unsanitized
def test_oversized_files_are_refused_under_a_cap(tmp_path):
    for place, content in enumerate(oversized()):
        (tmp_path / f"{place}.onnx").write_bytes(content)
    errors = refusals_under_a_cap("from_onnx", tmp_path).splitlines()
    assert ["limit" in each or "declares" in each for each in errors] == [True] * (place + 1)


def test_fuzzed_files_give_the_right_answer_or_an_error(rng, fuzz_rounds):
    body = "a = Sub (x, m); z = Gemm <transB=1> (a, Wt, b); s = Sigmoid (z); h = Mul (z, s);"
    body += " t = MatMul (h, V); y = Softmax (t)"
    whole, x, compared = graph(body), rng.normal(size=(3, 4)).astype("f4"), 0
    onnxruntime.set_default_logger_severity(4)
    for _ in range(fuzz_rounds):
        content = bytearray(whole[: rng.integers(len(whole))] if rng.random() < 0.1 else whole)
        for place in rng.integers(0, len(whole), rng.integers(1, 3)):
            content[place : place + 1] = [
                rng.integers(256) if rng.random() < 0.5 else rng.integers(24)
            ]
        try:
            model = fn.from_onnx(bytes(content))
        except ValueError:
            continue
        try:
            [expected] = run(bytes(content), x)
        except Exception:
            continue  # the damage is to something that only the runtime checks
        layers = [node.parameter for node in model.graph.nodes if node.op == "dense"]
        if np.isfinite(expected).all() and all(abs(each.matrix).max() < 100 for each in layers):
            np.testing.assert_allclose(model(x), expected, atol=1e-3)
            compared += 1
    assert compared > fuzz_rounds / 20


def test_one_column_of_a_softmax_is_a_sigmoid(rng):
    weights, x = rng.normal(size=(4, 2)).astype("f4"), rng.normal(size=(50, 4)).astype("f4")
    text = """<ir_version: 8, opset_import: ["": 13]> g (float[N,4] x) => (float[N] y) {
        k = Constant <value = int64 {1}> ()
        z = MatMul (x, W)
        p = Softmax (z)
        y = Gather <axis=1> (p, k) }"""
    proto = parser.parse_model(text)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "W"))
    [expected] = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x})
    model = fn.from_onnx(proto, classes=[False, True])
    assert_close(model(x), expected, np.float32)
    assert (model.predict(x) == (expected > 0.5)).all()


def test_a_chosen_output_keeps_the_names(tmp_path):
    fn.to_onnx(fn.Neuron([1, 2], 0, "sigmoid", features=["a", "b"]), tmp_path / "m.onnx")
    for output in ("y", "probabilities"):
        assert fn.from_onnx(tmp_path / "m.onnx", output=output).features == ("a", "b")
