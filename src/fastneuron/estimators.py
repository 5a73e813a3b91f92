"""scikit-learn estimators over `fit`. Their parameters are its options."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .checks import Array
from .learn import fit

NETWORK_OPTIONS = ("hidden_activation", "batch_size", "learning_rate", "early_stopping")
READING = {"accept_sparse": "csr", "dtype": "numeric"}
if_probabilities = available_if(lambda classifier: classifier.activation != "step")


@dataclass(repr=False, eq=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    activation: str = "identity"
    _: KW_ONLY
    hidden: tuple[int, ...] = ()
    l2: float = 0.0
    bias: bool = True
    epochs: int | None = None
    hidden_activation: str = "relu"
    batch_size: int | None = None
    learning_rate: float | None = None
    early_stopping: bool | float = False
    patience: int = 10
    random_state: Any = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, x: Any, y: Array, activation: str, sample_weight: Any) -> Self:
        # A search may try these together with hidden=(), which has no use for them.
        options = {name: getattr(self, name) for name in NETWORK_OPTIONS if np.any(self.hidden)}
        result = fit(
            x,
            y,
            activation,
            hidden=self.hidden,
            l2=0.0 if activation == "step" else self.l2,
            bias=self.bias,
            sample_weight=sample_weight,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            epochs=self.epochs,
            patience=self.patience,
            **options,
        )
        self.model_ = result.model.without_history()
        self.converged_, self.losses_ = result.converged, result.losses
        return self

    def _score(self, method: str, x: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.model_, method)(validate_data(self, x, reset=False, **READING))


class NeuronRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Linear ("identity") or Poisson ("exp") regression, or with `hidden` a network."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.activation == "identity"
        tags.target_tags.positive_only = self.activation == "exp"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.activation not in ("identity", "exp"):
            raise ValueError(f"activation must be identity or exp, not {self.activation!r}")
        X, y = validate_data(
            self, X, y, multi_output=self.activation == "identity", y_numeric=True, **READING
        )
        return self._fit(X, y, self.activation, sample_weight)

    def predict(self, X: Any) -> Any:
        return self._score("predict", X)


@dataclass(repr=False, eq=False)
class NeuronClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression, a perceptron ("step"), or with `hidden` a network.

    "auto" is sigmoid for two classes and softmax for more. l2 is LogisticRegression's 1 / C.
    """

    activation: str = "auto"
    l2: float = field(default=1.0, kw_only=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.activation not in ("auto", "sigmoid", "softmax", "step"):
            raise ValueError(
                f"activation must be auto, sigmoid, softmax or step, not {self.activation!r}"
            )
        X, y = validate_data(self, X, y, **READING)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        automatic = "softmax" if len(self.classes_) > 2 else "sigmoid"
        activation = automatic if self.activation == "auto" else self.activation
        return self._fit(X, y, activation, sample_weight)

    def predict(self, X: Any) -> Any:
        return self._score("predict", X).astype(self.classes_.dtype, copy=False)

    def decision_function(self, X: Any) -> Any:
        z = self._score("preactivation", X)
        return z[:, 1] - z[:, 0] if z.shape[1:] == (2,) else z

    @if_probabilities  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self._score("predict_proba", X)

    @if_probabilities  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Any:
        return self._score("predict_log_proba", X)
