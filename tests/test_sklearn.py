import numpy as np
import pytest
from helpers import assert_close

import fastneuron as fn

pd = pytest.importorskip("pandas")
linear = pytest.importorskip("sklearn.linear_model")
from sklearn import preprocessing, svm
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from fastneuron.io.sklearn import REGRESSORS

pytestmark = pytest.mark.filterwarnings("ignore")
CLASSIFIERS = [
    linear.LogisticRegression(),
    linear.LogisticRegressionCV(Cs=2, cv=2),
    linear.Perceptron(),
    linear.RidgeClassifier(),
    linear.RidgeClassifierCV(),
    *(
        linear.SGDClassifier(loss=loss, alpha=0.1)
        for loss in ("hinge", "log_loss", "modified_huber")
    ),
    svm.LinearSVC(),
    LinearDiscriminantAnalysis(),
    OneVsRestClassifier(linear.LogisticRegression()),
    OneVsRestClassifier(svm.LinearSVC(fit_intercept=False)),
    *(
        MLPClassifier((7, 5), name, max_iter=30)
        for name in ("relu", "tanh", "logistic", "identity")
    ),
    GridSearchCV(linear.LogisticRegression(), {"C": [0.1, 1]}, cv=2),
]


@pytest.fixture
def x(rng):
    return rng.normal(size=(120, 5)) * [1, 2, 0.5, 1, 3] + [0, 1, 0, -2, 0]


def assert_same_answers(source, x):
    model = fn.from_sklearn(source)
    expected = source.predict(x)
    assert model.predict(x).shape == expected.shape
    if hasattr(source, "classes_"):
        assert np.array_equal(model.predict(x), expected)
    else:
        assert_close(model.predict(x), expected, model.dtype, slack=1000)
    if hasattr(source, "predict_proba"):
        assert_close(model.predict_proba(x), source.predict_proba(x), model.dtype, slack=1000)
    return model


@pytest.mark.parametrize("source", CLASSIFIERS, ids=str)
@pytest.mark.parametrize("labels", [["no", "yes"], [3, 5, 9]])
def test_classifiers(source, labels, x, dtype):
    x = x.astype(dtype)
    y = np.array(labels)[x[:, : len(labels)].argmax(1)]
    assert assert_same_answers(clone(source).fit(x, y), x).classes == tuple(labels)


@pytest.mark.parametrize(
    "source",
    [
        MLPClassifier(6, max_iter=30),
        linear.RidgeClassifier(),
        OneVsRestClassifier(linear.LogisticRegression()),
    ],
    ids=str,
)
def test_several_labels_a_row(source, x):
    assert_same_answers(source.fit(x, (x[:, :3] > 0).astype(int)), x)


@pytest.mark.parametrize(
    "name",
    [
        *REGRESSORS.split(),
        "PoissonRegressor",
        "GammaRegressor",
        "TweedieRegressor",
        "RANSACRegressor",
    ],
)
def test_regressors(name, x):
    source = (getattr(linear, name, None) or getattr(svm, name, None) or pytest.skip("removed"))()
    y = np.exp(x[:, :2] / 4)
    assert_same_answers(source.fit(x[:40], y[:40] if "MultiTask" in name else y[:40, 0]), x)


@pytest.mark.parametrize("targets", [0, slice(1), slice(3)], ids=str)
@pytest.mark.parametrize("source", [linear.LinearRegression(), MLPRegressor(max_iter=5)], ids=str)
def test_result_shape_and_dtype_follow_the_source(source, targets, x, dtype):
    x = x.astype(dtype)
    assert assert_same_answers(source.fit(x, x[:, targets]), x).dtype == dtype


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler()],
        [preprocessing.StandardScaler(with_mean=False), "passthrough"],
        [preprocessing.RobustScaler(), preprocessing.MaxAbsScaler()],
        [preprocessing.MinMaxScaler((-1, 2), clip=True)],
        [preprocessing.StandardScaler(), PCA(3, whiten=True), preprocessing.MinMaxScaler()],
        [make_pipeline(PCA(2), preprocessing.StandardScaler())],
    ],
    ids=str,
)
def test_pipelines(backend, steps, x):
    source = make_pipeline(*steps, linear.LogisticRegression()).fit(x, x[:, 0] > 0)
    assert isinstance(assert_same_answers(source, 3 * x), fn.Neuron)


@pytest.mark.parametrize("order", [1, -1])
def test_imputation_with_an_empty_column_and_names(x, order):
    y = x[:, 0] > 0
    x[::7, 1], x[:, 3] = np.nan, np.nan
    frame = pd.DataFrame(x, columns=list("abcde"))
    steps = [SimpleImputer(), preprocessing.StandardScaler()][::order]
    source = make_pipeline(*steps, linear.LogisticRegression()).fit(frame, y)
    model = assert_same_answers(source, frame)
    assert np.array_equal(model.predict(frame.iloc[:, ::-1]), source.predict(frame))


def test_a_timestamp_keeps_its_digits(rng):
    x = 1.7e15 + rng.integers(0, 1000, (100, 1))
    source = make_pipeline(preprocessing.StandardScaler(), linear.LinearRegression())
    assert_same_answers(source.fit(x, x[:, 0] - 1.7e15), x)


def test_ties_go_to_the_first_class():
    source = linear.Perceptron(fit_intercept=False).fit([[-1], [1]], ["a", "b"])
    assert fn.from_sklearn(source).predict([0]) == source.predict([[0]])[0] == "a"


class Shifted(linear.LogisticRegression):
    def predict(self, x):
        return self.predict_proba(x)[:, 1] > 0.5000001


class Renamed(linear.LogisticRegression):
    def describe(self):
        return "harmless"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (DecisionTreeClassifier(), "DecisionTreeClassifier is not supported"),
        (make_pipeline(preprocessing.PolynomialFeatures(), svm.LinearSVC()), "PolynomialFeatures"),
        (make_pipeline(SimpleImputer(add_indicator=True), svm.LinearSVC()), "add_indicator"),
        (make_pipeline(SimpleImputer(missing_values=-1), svm.LinearSVC()), "missing_values=-1"),
        (Shifted(), "Shifted overrides LogisticRegression.predict"),
    ],
)
def test_refusals(source, message, x):
    with pytest.raises(ValueError, match=message):
        fn.from_sklearn(source.fit(x, x[:, 0] > 0))


def test_a_subclass_that_overrides_nothing(x):
    assert_same_answers(Renamed().fit(x, x[:, 0] > 0), x)


def test_unfitted_and_foreign():
    with pytest.raises(ValueError, match="not fitted"):
        fn.from_sklearn(linear.Ridge())
    with pytest.raises(TypeError, match="from sklearn"):
        fn.from_sklearn({})


def test_the_probe_catches_a_wrong_link(x, monkeypatch):
    source = linear.LogisticRegression().fit(x + 1e4, x[:, :3].argmax(1))
    monkeypatch.setattr("fastneuron.io.sklearn._link", lambda *_: ("sigmoid", 1))
    with pytest.raises(ValueError, match=r"disagrees with LogisticRegression\.predict_proba"):
        fn.from_sklearn(source)


def test_column_transformer(rng):
    import pandas as pd
    from sklearn import compose, impute, linear_model, pipeline, preprocessing

    frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=[*"abcd"])
    frame.loc[::7, "c"] = np.nan
    filled = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (filled, ["c", "a"]), ("drop", ["b"]), remainder="passthrough"
    )
    source = pipeline.make_pipeline(columns, linear_model.LogisticRegression()).fit(
        frame, frame.a > 0
    )
    np.testing.assert_allclose(
        fn.from_sklearn(source).predict_proba(frame), source.predict_proba(frame)
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_wrappers_keep_their_feature_names(x, library, monkeypatch):
    make = pytest.importorskip(library).DataFrame
    if library == "polars":
        monkeypatch.setattr("fastneuron.io.sklearn.find_spec", lambda name: name != "pandas")
    frame, ransac = make({"a": x[:, 0], "b": x[:, 1]}), linear.RANSACRegressor(random_state=0)
    search = GridSearchCV(ransac, {"max_trials": [9]}, cv=2)
    for source in (ransac, search, make_pipeline("passthrough", ransac)):
        model = fn.from_sklearn(source.fit(frame, x[:, 0] + 100 * x[:, 1]))
        np.testing.assert_allclose(model(make({"b": [3.0], "a": [21.0]})), 321)


def test_one_against_the_rest_in_its_corners(x, tmp_path):
    huber = linear.SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0)
    source = OneVsRestClassifier(huber).fit(x, x[:, :3].argmax(axis=1))
    for each in source.estimators_:
        each.coef_[:, 4], each.intercept_[:] = -1, 0
    rows = np.array([[0, 0, 0, 0, 0], [0, 0, 0, 0, 99.0]])  # a tie, and every probability 0
    fn.save(fn.from_sklearn(source), tmp_path / "m")
    model = fn.load(tmp_path / "m")
    assert model.predict(rows).tolist() == source.predict(rows).tolist()
    np.testing.assert_allclose(model.predict_proba(rows), source.predict_proba(rows))
