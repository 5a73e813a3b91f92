"""Models from statsmodels."""

from typing import Any

import numpy as np

from ..base import Model
from . import probe
from .flow import Flow, Unsupported

MODELS = dict.fromkeys(("OLS", "WLS", "GLS", "RLM", "QuantReg"), "identity") | {
    "Logit": "sigmoid", "MNLogit": "softmax", "Poisson": "exp", "NegativeBinomial": "exp",
}  # fmt: skip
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
    if source.exog is None and not _names_its_constant(source.data):
        raise Unsupported(
            "remove_data() has lost the columns' meaning. Import the results before it"
        )
    names, constant = list(source.data.xnames), source.data.const_idx
    weights = np.atleast_2d(np.asarray(results.params, float).T)
    if type(source).__name__ == "NegativeBinomial":  # its dispersion follows the coefficients
        weights, names = (
            weights[:, : weights.shape[1] - source.k_extra],
            names[: weights.shape[1] - source.k_extra],
        )
    if activation == "softmax":  # the first class is the baseline
        weights = np.vstack([np.zeros(weights.shape[1]), weights])
    bias, level = 0.0, 1.0
    if constant is not None:
        level = 1.0 if source.exog is None else source.exog[0, constant]
        bias, weights = weights[:, constant] * level, np.delete(weights, constant, axis=1)
        del names[constant]
    flow = Flow.start(len(names)).dense(weights, bias).activate(activation)
    classes = _classes(source) if activation == "softmax" else None
    model = flow.finish(np.float64, True, features=_features(source, names), classes=classes)

    def predict(rows: Any) -> Any:
        full = rows if constant is None else np.insert(rows, constant, level, axis=1)
        return results.predict(full, transform=False)

    probe.check(model, "__call__", predict, f"{type(source).__name__}'s predict")
    return model


def _names_its_constant(data: Any) -> bool:
    """Whether the constant, if any, is known to be 1. statsmodels names any in an array "const"."""
    if data.xnames is None or data.const_idx is None:
        return data.xnames is not None
    return type(data).__name__ != "ModelData" and data.xnames[data.const_idx] in (
        "const",
        "Intercept",
    )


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
    if table is not None:
        for name in names:
            if name not in table:
                raise Unsupported(
                    f"the formula term {name} is not a column as it stands. "
                    "Compute it as a column, and fit on that"
                )
    return names if type(source.data).__name__ != "ModelData" else None


def _classes(source: Any) -> Any:
    labels = np.asarray(source.data.orig_endog)
    names = list(source._ynames_map.values())
    if labels.dtype.kind in "biuf" and labels.size == len(labels):  # statsmodels makes them text
        by_name = {float(value): value for value in np.unique(labels)}
        return np.array([by_name[float(name)] for name in names])
    return names
