"""What neurons, layers and networks share: their attributes and their scoring methods."""

from functools import partial
from typing import Any, Never

import numpy as np

from . import backend
from .activations import Function
from .checks import distinct_names
from .conventions import Conventions, checked_conventions
from .errors import one_argument
from .heads import WITHOUT_BOUNDARY, Ending
from .inputs import library_of
from .inputs.direct import Direct
from .rows import Array, Inputs
from .scaling import Scaling
from .scoring import Scorer
from .steps import Dense, Step

FORGOTTEN = "forgotten"  # the history of a model that was fitted, but has not kept one


class Methods:
    """The scoring methods. The extension overrides them with shortcuts for everyday input."""

    def _score(self, method: str, x: Any, out: Any, threshold: float | None = None) -> Any:
        raise NotImplementedError

    def __call__(self, x: Any, *misplaced: Never, out: Array | None = None) -> Any:
        """The output y for each row of x, written into `out` where that is given."""
        if misplaced:
            raise one_argument()
        return self._score("output", x, out)

    def preactivation(self, x: Any) -> Any:
        """The last layer's z, before its activation."""
        return self._score("preactivation", x, None)

    def predict(self, x: Any, threshold: float | None = None) -> Any:
        """The decision: a class label, or y itself for a regression.

        With `threshold`, a row gets the second class where that class's probability is above it.
        """
        return self._score("predict", x, None, threshold)

    def predict_proba(self, x: Any) -> Any:
        """The probability of each class, in the order of `classes`."""
        return self._score("predict_proba", x, None)

    def predict_log_proba(self, x: Any) -> Any:
        """The logarithm of `predict_proba`, right even where the probability underflows."""
        return self._score("predict_log_proba", x, None)


class Model(backend.Shortcut, Methods):
    """An immutable model: a Neuron, a Layer or a Network."""

    dtype: np.dtype[Any]
    n_inputs: int
    n_outputs: int
    features: tuple[Any, ...] | None
    classes: tuple[Any, ...] | None
    scaling: Scaling | None
    conventions: Conventions | None

    _history: Any = None  # what `fit` needs to continue from this model, or FORGOTTEN
    _backend: str
    _inputs: Inputs
    _ending: Ending
    _body: list[Step | Function]  # every step up to the last layer's z
    _scorers: dict[tuple[str, float | None], Scorer]

    def _assemble(
        self,
        first: Dense,
        rest: list[Step | Function],
        ending: Ending,
        elementwise: bool,
        features: Any,
        classes: Any,
        scaling: Scaling | None,
        conventions: Conventions | None,
    ) -> None:
        width = first.weights.shape[1]
        if features is not None:
            features = distinct_names(features, width, "features", "each input")
        if classes is not None:
            ending = ending._replace(labels=_labels(classes, ending))
        if scaling is not None and not isinstance(scaling, Scaling):
            raise TypeError(f"scaling must be a fastneuron.Scaling, not {type(scaling).__name__}")
        scaling = scaling and scaling.widened(width)
        if conventions is not None:
            ending = ending._replace(conventions=checked_conventions(conventions))
        inputs = Inputs(width, ending.dtype, features, elementwise, ending.conventions.max_ndim)
        self._connect(inputs, [*(scaling.steps(first) if scaling else [first]), *rest], ending)
        vars(self).update(scaling=scaling, conventions=conventions)

    def _connect(self, inputs: Inputs, body: list[Step | Function], ending: Ending) -> None:
        vars(self).update(
            dtype=ending.dtype,
            n_inputs=inputs.width,
            n_outputs=ending.outputs,
            features=inputs.features,
            classes=None if ending.labels is None else tuple(ending.labels.tolist()),
            _backend=backend.current,
            _inputs=inputs,
            _ending=ending,
            _body=body,
            _scorers={},
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; use replace({name}=...)")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {
            "features": self.features,
            "classes": self._ending.labels,
            "scaling": self.scaling,
            "dtype": self.dtype.name,
            "conventions": self.conventions,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._arguments(), self._history)

    def replace(self, **changes: Any) -> Any:
        """A new model like this one, but for the constructor arguments given."""
        arguments = self._arguments()
        if unknown := changes.keys() - arguments.keys():
            raise TypeError(
                f"replace takes {', '.join(arguments)}, not {', '.join(sorted(unknown))}"
            )
        if "activation" in changes:
            arguments.pop("alpha", None)
        return type(self)(**arguments | changes)

    def _options_repr(self) -> list[str]:
        options = [f"dtype={self.dtype.name!r}"] if self.dtype != np.float64 else []
        for name, names in (("features", self.features), ("classes", self.classes)):
            if names is not None:
                shown = [*map(repr, names[:6]), *["..."] * (len(names) > 6)]
                options.append(f"{name}=[{', '.join(shown)}]")
        return options + [f"scaling={self.scaling}"] * (self.scaling is not None)

    def _scorer(self, method: str, threshold: float | None) -> Scorer:
        if threshold is None and (scorer := self._scorers.get((method, None))):
            return scorer
        head = self._ending.head(method, threshold)
        if scorer := self._scorers.get((method, threshold)):
            return scorer
        scorer = Scorer(self._backend, self._inputs, self._body, head)
        if len(self._scorers) >= 32 and threshold is not None:  # a sweep of them must not pile up
            return scorer
        self._scorers[method, threshold] = scorer
        if self._backend != "python" and len(scorer.stages) == 1:
            labels = None if head.labels is None else tuple(head.labels.tolist())
            shaping = (Direct(self._inputs, scorer.results), labels, head.width is not None)
            self._add_route(method, threshold, scorer.stages[0][0], scorer.dtype, *shaping)
        return scorer

    def _score(self, method: str, x: Any, out: Any, threshold: float | None = None) -> Any:
        if hasattr(type(x), "__dask_graph__") and library_of(x, ("dask",)):
            from .lazy import score_lazily

            if out is not None:
                raise TypeError("a Dask collection gives a lazy result, so leave out `out`")
            score = partial(without_history(self)._score, method, out=None, threshold=threshold)
            return score_lazily(score, self._inputs, x)
        return self._scorer(method, threshold)(x, out)


def with_history(model: Model, history: Any) -> Model:
    """Completes a new model, before anyone else has it."""
    vars(model)["_history"] = history
    return model


def without_history(model: Model) -> Model:
    """The same model without the training rows that its history may hold."""
    return model if model._history is None else with_history(model.replace(), FORGOTTEN)


def _rebuild(kind: type[Model], arguments: dict[str, Any], history: Any) -> Model:
    return with_history(kind(**arguments), history)


def _labels(classes: Any, ending: Ending) -> Array:
    if callable(ending.activation) or (
        ending.outputs == 1 and ending.activation in WITHOUT_BOUNDARY
    ):
        raise ValueError(
            "classes need an activation that decides between them, such as sigmoid, step, "
            "identity or (with several outputs) softmax. Leave classes out for this one"
        )
    each = "each output" if ending.outputs > 1 else "z <= 0 and one for z > 0"
    names = distinct_names(classes, max(ending.outputs, 2), "classes", each)
    if isinstance(classes, np.ndarray) and classes.dtype.kind in "biufU":
        return classes.astype(classes.dtype.newbyteorder("="))
    # An array of text gives every row the room of the longest label.
    short = all(len(name) <= 64 for name in names if isinstance(name, str))
    if short and {type(name) for name in names} in ({bool}, {int}, {float}, {str}):
        labels = np.array(names)
        if [(type(name), name) for name in labels.tolist()] == [(type(n), n) for n in names]:
            return labels
    return np.fromiter(names, object)
