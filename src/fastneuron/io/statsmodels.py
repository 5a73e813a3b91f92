"""Models from statsmodels."""

from typing import Any

import numpy as np

from ..checks import DOUBLE
from ..graph.folding import simplified
from ..graph.node import input_of
from ..models.model import Model
from . import probe
from .importing import Unsupported, as_model

MODELS = dict.fromkeys(("OLS", "WLS", "GLS", "RLM", "QuantReg"), "identity") | {
    "Logit": "sigmoid", "MNLogit": "softmax", "Poisson": "exp", "NegativeBinomial": "exp",
}  # fmt: skip
INTERCEPTS = ("const", "constant", "intercept")
REMOVED = "remove_data() has lost {}. Import the results before it"
LINKS = {"identity": "identity", "logit": "sigmoid", "log": "exp"}


def from_statsmodels(results: Any) -> Model:
    """Import what `fit()` returned. model(x) is results.predict, without the constant's column."""
    probe.library_class(results, "statsmodels")
    if not hasattr(results, "model"):
        raise ValueError(f"{type(results).__name__} is not fitted. Pass the result of its fit()")
    source = results.model
    activation = _activation(source)
    for option in ("offset", "exposure"):
        if np.any(getattr(source, option, None)):
            raise Unsupported(
                f"a model fitted with an {option} is not supported: rows would need one"
            )
    names, constant = list(source.data.xnames or ()), _intercept(source)
    weights = np.atleast_2d(np.asarray(results.params, float).T)
    if type(source).__name__ == "NegativeBinomial":  # its dispersion follows the coefficients
        count = weights.shape[1] - source.k_extra
        weights, names = weights[:, :count], names[:count]
    if activation == "softmax":  # the first class is the baseline
        weights = np.vstack([np.zeros(weights.shape[1]), weights])
    bias, level = np.zeros(1), 1.0
    if constant is not None:
        level = 1.0 if source.exog is None else source.exog[0, constant]
        bias, weights = weights[:, constant] * level, np.delete(weights, constant, axis=1)
        del names[constant]
    y = simplified(input_of(len(names)).dense(weights, bias).then(activation), DOUBLE)
    classes = _classes(source) if activation == "softmax" else _two_classes(source)
    model = as_model(y, DOUBLE, True, features=_features(source, names), classes=classes)

    def predict(rows: Any) -> Any:
        full = rows if constant is None else np.insert(rows, constant, level, axis=1)
        return results.predict(full, transform=False)

    probe.check(model, "__call__", predict, f"{type(source).__name__}'s predict")
    return model


def _is_unnamed(data: Any) -> bool:
    return type(data).__name__ == "ModelData" or type(data.orig_exog) is np.ndarray


def _intercept(source: Any) -> int | None:
    """The column that is the bias. Any other that was constant in training is still an input."""
    data, exog = source.data, source.exog
    unnamed = _is_unnamed(data)  # where any constant column is called "const"
    if data.xnames is None or (exog is None and unnamed and data.const_idx is not None):
        raise Unsupported(REMOVED.format("the columns' meaning"))
    if unnamed:  # the import takes one column fewer, so a row with that column is refused
        return None if data.const_idx is None else int(data.const_idx)
    for place, name in enumerate(data.xnames):
        if str(name).lower() in INTERCEPTS and (
            data.const_idx is not None if exog is None else (exog[:, place] == 1).all()
        ):
            return place
    return None


def _activation(source: Any) -> str:
    name = probe.library_class(source, "statsmodels").__name__
    if name == "GLM":
        link = probe.library_class(source.family.link, "statsmodels").__name__
        if link.lower() not in LINKS:
            raise Unsupported(f"the {link} link is not supported: only Identity, Logit and Log are")
        return LINKS[link.lower()]
    if name not in MODELS:
        raise Unsupported(f"{name} is not supported: only GLM, {', '.join(MODELS)} are")
    return MODELS[name]


def _features(source: Any, names: list[str]) -> list[Any] | None:
    table = getattr(source.data, "frame", None)  # what a formula was applied to
    if table is not None and (terms := [name for name in names if name not in table]):
        raise Unsupported(
            f"the formula term {terms[0]} is not a column as it stands. "
            "Compute it as a column, and fit on that"
        )
    return None if _is_unnamed(source.data) else names


def _two_classes(source: Any) -> list[Any] | None:
    """A formula makes a column of each level of an outcome, and a binomial GLM models the first."""
    outcome = source.data.orig_endog
    if outcome is None and isinstance(source.data.ynames, list):
        raise Unsupported(REMOVED.format("the outcome's levels"))
    if hasattr(outcome, "design_info"):  # patsy
        found = [info.categories for info in outcome.design_info.factor_infos.values()]
    elif hasattr(outcome, "model_spec"):  # formulaic
        found = [state.get("categories") for _, state in outcome.model_spec.encoder_state.values()]
    else:
        return None
    return list(found[0])[::-1] if len(found) == 1 and found[0] is not None else None


def _classes(source: Any) -> Any:
    labels = np.asarray(source.data.orig_endog)
    names = list(source._ynames_map.values())
    if labels.dtype.kind in "biuf" and labels.size == len(labels):  # statsmodels makes them text
        by_name = {float(value): value for value in np.unique(labels)}
        return np.array([by_name[float(name)] for name in names])
    return names
