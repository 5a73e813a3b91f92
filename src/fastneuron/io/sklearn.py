"""Models from scikit-learn."""

from collections.abc import Callable, Iterator
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..checks import Array
from ..graph.conventions import Conventions
from ..graph.folding import simplified
from ..graph.graph import is_activation
from ..graph.node import Node, concatenate, input_of, rewritten
from ..models.model import Model
from . import probe
from .importing import Unsupported, as_model

REGRESSORS = """ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso
    LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression LinearSVR MultiTaskElasticNet
    MultiTaskElasticNetCV MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit
    OrthogonalMatchingPursuitCV PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV
    SGDRegressor TheilSenRegressor"""
MARGIN_CLASSIFIERS = """LinearSVC PassiveAggressiveClassifier Perceptron RidgeClassifier
    RidgeClassifierCV"""
SEARCHES = "GridSearchCV HalvingGridSearchCV HalvingRandomSearchCV RandomizedSearchCV"
ACTIVATIONS = {"logistic": "sigmoid"}
SGD_LINKS = {"log_loss": "sigmoid", "modified_huber": "modified_huber"}
GLM_LINKS = {"LogLink": "exp", "IdentityLink": "identity"}


def from_sklearn(estimator: Any) -> Model:
    """Import a fitted linear model, MLP, search or pipeline, and check it on probe rows."""
    *_, final = steps = list(_steps(estimator))
    named = _feature_names(estimator)
    y = _through(input_of(steps[0].n_features_in_), steps)
    dtype = np.dtype(np.float32 if _weights_dtype(final) == np.float32 else np.float64)
    y = simplified(y, dtype)

    def source(method: str) -> Callable[[Array], Any]:
        return lambda rows: getattr(estimator, method)(_as_table(rows, named))

    classes = getattr(final, "classes_", None)
    if _is_multilabel(final):
        classes = None
        y = y if is_activation(y) else y.then("step")
    naming = {"features": named, "classes": classes, "conventions": _conventions(final)}
    model = as_model(y, dtype, True, **naming)
    if source("predict")(probe.probe_rows(model)).shape[1:] == (1,):
        model = as_model(y, dtype, False, **naming)
    for method in ("predict", "predict_proba"):
        if hasattr(estimator, method):
            probe.check(model, method, source(method), f"{type(final).__name__}.{method}")
    return model


def _feature_names(estimator: Any) -> Any:
    """A wrapper may have names that its parts lack, and the reverse."""
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        return names
    parts = _parts(estimator, _name(estimator))
    return _feature_names(parts[0]) if parts else None


def _as_table(rows: Array, names: Any) -> Any:
    if names is not None and find_spec("pandas"):
        return import_module("pandas").DataFrame(rows, columns=names)
    if names is not None and find_spec("polars"):
        return import_module("polars").DataFrame(rows, list(names), orient="row")
    return rows


def _conventions(estimator: Any) -> Conventions | None:
    if _name(estimator) != "OneVsRestClassifier":
        return None
    version = tuple(map(int, import_module("sklearn").__version__.split(".")[:2]))
    return Conventions(
        ties="first" if version >= (1, 8) else "last",
        all_zero="zero" if version >= (1, 7) else "nan",
    )


def _through(x: Node, steps: list[Any]) -> Node:
    return _predict(reduce(_transform, steps[:-1], x), steps[-1])


def _name(step: Any) -> str:
    ours = type(step).__module__ == "fastneuron.estimators"
    return "fastneuron" if ours else probe.library_class(step, "sklearn").__name__


def _parts(estimator: Any, name: str) -> list[Any]:
    """The estimators through which a wrapper answers, in order."""
    if name == "Pipeline":
        return [step for _, step in estimator.steps if not isinstance(step, str | None)]
    if name in SEARCHES.split():
        if not hasattr(estimator, "best_estimator_"):
            raise ValueError(f"{name} has no best estimator. Fit it with refit=True first")
        return [estimator.best_estimator_]
    if name == "FrozenEstimator":
        return [estimator.estimator]
    if not hasattr(estimator, "n_features_in_"):
        raise ValueError(f"{name} is not fitted, or takes something other than a numeric table")
    return [estimator.estimator_] if name == "RANSACRegressor" else []


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, str | None):
        return
    name = _name(estimator)
    parts = _parts(estimator, name)
    if not parts and name != "Pipeline":
        yield estimator
    for part in parts:
        yield from _steps(part)


def _transform(x: Node, step: Any) -> Node:
    name = _name(step)
    if name == "StandardScaler":
        mean = step.mean_ if step.with_mean else 0
        return x.standardized(mean, step.scale_ if step.with_std else 1)
    if name == "RobustScaler":
        centre = step.center_ if step.with_centering else 0
        return x.standardized(centre, step.scale_ if step.with_scaling else 1)
    if name == "MaxAbsScaler":
        x = x.standardized(0, step.scale_)
        return x.then("clip", -1, 1) if getattr(step, "clip", False) else x
    if name == "MinMaxScaler":
        x = x.standardized(step.data_min_, 1).affine(step.scale_, step.feature_range[0])
        return x.then("clip", *step.feature_range) if step.clip else x
    if name == "SimpleImputer":
        return _impute(x, step)
    if name == "ColumnTransformer":
        if step.transformer_weights:
            raise Unsupported("ColumnTransformer(transformer_weights=...) is not supported")
        return concatenate(list(_branches(x, step)))
    if name == "FunctionTransformer" and step.func is None:  # what "passthrough" becomes
        return x
    if name == "PCA":
        x = x.standardized(step.mean_, 1).dense(step.components_)
        spread = np.sqrt(step.explained_variance_)
        return x.affine(1 / np.maximum(spread, np.finfo(spread.dtype).eps)) if step.whiten else x
    raise Unsupported(
        f"the pipeline step {name} is not supported: only StandardScaler, MinMaxScaler, "
        "MaxAbsScaler, RobustScaler, SimpleImputer, PCA and a ColumnTransformer of those are. "
        "Apply it yourself, and import the steps after it, such as pipeline[1:]"
    )


def _branches(x: Node, columns: Any) -> Iterator[Node]:
    for name, transformer, _ in columns.transformers_:
        places = columns._transformer_to_input_indices[name]
        if len(places) and not (isinstance(transformer, str) and transformer == "drop"):
            yield reduce(_transform, _steps(transformer), x.select(np.array(places)))


def _impute(x: Node, imputer: Any) -> Node:
    if imputer.add_indicator:
        raise Unsupported("SimpleImputer(add_indicator=True) is not supported")
    if str(missing := imputer.missing_values) not in ("nan", "<NA>", "None"):
        raise Unsupported(f"SimpleImputer(missing_values={missing!r}) is not supported")
    fill = np.asarray(imputer.statistics_, float)
    return x.then("fill", fill).select(np.flatnonzero(~np.isnan(fill)))  # it drops empty columns


def _predict(x: Node, estimator: Any) -> Node:
    name = _name(estimator)
    if name in ("MLPClassifier", "MLPRegressor"):
        names = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_]
        for weights, bias, each in zip(estimator.coefs_, estimator.intercepts_, names, strict=True):
            x = x.dense(weights.T, bias).then(ACTIVATIONS.get(each, each))
        return x
    if name == "fastneuron":
        return rewritten(estimator.model_.graph.y, lambda node: _reading(x, node))
    if name == "OneVsRestClassifier":
        return concatenate([_through(x, [*_steps(each)]) for each in estimator.estimators_])
    link, factor = _link(estimator, name)
    weights = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
    return x.dense(np.atleast_2d(weights), estimator.intercept_).affine(factor).then(link)


def _reading(x: Node, node: Node) -> Node:
    """A node of one of our own estimators, which takes x for its input and scales by arithmetic."""
    if node.op == "scaling":
        return node.operands[0].standardized(node.parameter.mean, node.parameter.scale)
    return x if node.op == "input" else node


def _link(estimator: Any, name: str) -> tuple[str, float]:
    """A linear model's activation, and the factor on its z."""
    if name in (REGRESSORS + " " + MARGIN_CLASSIFIERS).split():
        return "identity", 1
    if name in ("GammaRegressor", "PoissonRegressor", "TweedieRegressor"):
        return GLM_LINKS[type(estimator._base_loss.link).__name__], 1
    if name == "SGDClassifier":
        return SGD_LINKS.get(estimator.loss, "identity"), 1
    if name in ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis"):
        scheme = getattr(estimator, "multi_class", None)  # older versions have this option
        if len(estimator.classes_) == 2:
            return "sigmoid", 2 if scheme == "multinomial" else 1
        return "sigmoid" if scheme == "ovr" or estimator.solver == "liblinear" else "softmax", 1
    raise Unsupported(f"{name} is not supported: only linear models and MLPs are")


def _is_multilabel(estimator: Any) -> bool:
    binarizer = getattr(estimator, "_label_binarizer", getattr(estimator, "label_binarizer_", None))
    return binarizer is not None and binarizer.y_type_.startswith("multilabel")


def _weights_dtype(estimator: Any) -> Any:
    *_, estimator = _steps(getattr(estimator, "estimators_", [estimator])[0])
    if _name(estimator) == "fastneuron":
        return estimator.model_.dtype
    return (estimator.coefs_[0] if hasattr(estimator, "coefs_") else estimator.coef_).dtype
