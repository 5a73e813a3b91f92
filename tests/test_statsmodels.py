import numpy as np
import pytest

import fastneuron as fn

pd = pytest.importorskip("pandas")
statsmodels = pytest.importorskip("statsmodels")
sm = pytest.importorskip("statsmodels.api")
formulas = pytest.importorskip("statsmodels.formula.api")
pytestmark = pytest.mark.filterwarnings("ignore")
families, links = sm.families, sm.families.links


@pytest.fixture(scope="module")
def data():
    return sm.datasets.spector.load_pandas()


@pytest.mark.parametrize("constant", ["first", "last", "none"])
@pytest.mark.parametrize(
    "kind",
    [
        sm.OLS, sm.Logit, sm.Poisson, sm.NegativeBinomial,
        lambda y, x: sm.GLM(y, x, families.Binomial()),
        lambda y, x: sm.GLM(y + 1, x, families.Gamma(links.Log())),
        lambda y, x: sm.GLM(y, x),
    ],
)  # fmt: skip
def test_same_predictions(data, kind, constant):
    exog = data.exog if constant == "none" else sm.add_constant(data.exog, constant == "first")
    results = kind(data.endog, exog).fit()
    model = fn.from_statsmodels(results)
    assert model.features == ("GPA", "TUCE", "PSI")
    np.testing.assert_allclose(model(data.exog.iloc[:, ::-1]), results.predict(exog), atol=1e-13)


@pytest.mark.parametrize("names", [[3, 10, 20], [1.0, 2.5, 3.0], ["a", "b", "c"]])
def test_multinomial(data, names):
    y = data.exog["TUCE"].mod(3).map(dict(enumerate(names)))
    results = sm.MNLogit(y, sm.add_constant(data.exog)).fit()
    model = fn.from_statsmodels(results)
    assert model.classes == tuple(names)
    np.testing.assert_allclose(model.predict_proba(data.exog), results.predict(), atol=1e-13)


def test_arrays_have_no_names_and_the_constant_may_be_any_number(data):
    x = data.exog.to_numpy()
    results = sm.OLS(data.endog.to_numpy(), np.insert(x, 1, 5.0, axis=1)).fit()
    model = fn.from_statsmodels(results)
    assert model.features is None
    np.testing.assert_allclose(model(x), results.predict(), atol=1e-13)


def test_columns_keep_names_that_are_not_text(data):
    frame = data.exog.set_axis([7, 8, 9], axis=1)
    assert fn.from_statsmodels(sm.OLS(data.endog, frame).fit()).features == (7, 8, 9)


def test_a_plain_formula(data):
    results = formulas.logit("GRADE ~ PSI + GPA", data.data).fit()
    np.testing.assert_allclose(fn.from_statsmodels(results)(data.data), results.predict())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda d: sm.Probit(d.endog, d.exog).fit(), "Probit"),
        (lambda d: sm.GLM(d.endog, d.exog, families.Binomial(links.Probit())).fit(), "Probit link"),
        (lambda d: sm.Poisson(d.endog, d.exog, exposure=d.exog["TUCE"]).fit(), "exposure"),
        (lambda d: formulas.ols("GRADE ~ C(PSI)", d.data).fit(), r"term C\(PSI\)"),
        (lambda d: sm.OLS(d.endog, d.exog), "not fitted"),
    ],
)
def test_refusals(data, build, message):
    with pytest.raises(ValueError, match=message):
        fn.from_statsmodels(build(data))


def test_a_constant_of_unknown_size_is_not_guessed(rng):
    x = np.column_stack([np.full(20, 2024.0), rng.normal(size=20)])
    results = sm.OLS(5 + x[:, 1], x).fit()
    assert fn.from_statsmodels(results)([0]) == pytest.approx(5)
    results.remove_data()
    with pytest.raises(ValueError, match="remove_data"):
        fn.from_statsmodels(results)


@pytest.mark.parametrize("formula", [None, "y ~ 0 + a + treated", "y ~ treated + a"])
def test_a_feature_that_was_constant_is_still_a_feature(rng, formula):
    table = pd.DataFrame({"a": rng.normal(size=30), "treated": 1}).eval("y = 5 + a")
    source = formulas.ols(formula, table) if formula else sm.OLS(table.y, table[["a", "treated"]])
    results, new = source.fit(), pd.DataFrame({"a": [0.0, 1], "treated": [0, 2]})
    np.testing.assert_allclose(fn.from_statsmodels(results)(new), results.predict(new), atol=1e-12)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize("levels", [("No", "Yes"), (False, True)], ids=str)
def test_a_binomial_formula_keeps_its_outcomes_levels(rng, monkeypatch, levels, engine):
    options = getattr(statsmodels.formula, "options", None) or pytest.skip("one engine only")
    monkeypatch.setattr(options, "formula_engine", engine)
    a = rng.normal(size=200)
    table = pd.DataFrame({"a": a, "y": np.take(levels, 5 * a + rng.logistic(size=200) > 0)})
    results = formulas.glm("y ~ a", table, family=families.Binomial()).fit()
    model = fn.from_statsmodels(results)
    np.testing.assert_allclose(model(table), results.predict(table))
    assert model.predict([[-3], [3]]).tolist() == list(levels)
