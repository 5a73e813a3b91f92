"""What every model has: a graph, the attributes that show it, and the scoring methods."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Never, Self

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Array, distinct_names, model_dtype
from ..graph.conventions import Conventions, checked_conventions
from ..graph.graph import Graph
from ..graph.heads import head
from ..graph.lowering import lowered
from ..graph.node import Node, rewritten
from ..graph.ops import OPS, SOFTMAXES
from ..graph.scaling import Scaling
from ..inputs import library_of
from ..inputs.direct import Direct
from ..runtime import backend
from ..runtime.errors import one_argument
from ..runtime.scoring import Scorer
from .activations import Activation, activation_of

Names = Sequence[Any] | Array | None
FORGOTTEN = "forgotten"  # the history of a model that was fitted, but has not kept one
# These are never negative, or unknown to us, so z = 0 is no natural boundary between two classes.
WITHOUT_BOUNDARY = ("exp", "softplus", "function", *SOFTMAXES)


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
    """An immutable model. One that is a plain chain of layers is a Neuron, Layer or Network."""

    graph: Graph
    dtype: np.dtype[Any]
    n_inputs: int
    n_outputs: int
    features: tuple[Any, ...] | None
    conventions: Conventions | None
    activation: Activation  # the last one
    history: Any = None  # what `fit` needs to continue from this model, or FORGOTTEN
    node_scorers: dict[Node, Scorer]  # which `explain` builds, and keeps for later calls
    _backend: str
    _derived: dict[Callable[[Graph], Graph], "Model"]
    _scorers: dict[tuple[str, float | None], Scorer]

    def __init__(
        self,
        graph: Graph,
        *,
        features: Names = None,
        classes: Names = None,
        dtype: DTypeLike | None = None,
        conventions: Conventions | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise TypeError("a Model comes from an importer or a file. Build a Neuron or a Network")
        chosen = model_dtype(dtype, [graph.inputs.dtype])
        graph = graph.with_y(rewritten(graph.y, partial(_runnable, chosen)))
        lowered(graph.y, chosen)  # which refuses a scaling that makes a weight infinite
        graph = replace(graph, inputs=graph.inputs._replace(dtype=chosen))
        self._show(graph, features, classes, conventions)

    def _show(self, graph: Graph, features: Any, classes: Any, conventions: Any) -> None:
        """Become the view of this graph, with these names."""
        if features is not None:
            features = distinct_names(features, graph.inputs.width, "features", "each input")
        labels = None if classes is None else _labels(classes, graph)
        max_ndim = None if conventions is None else checked_conventions(conventions).max_ndim
        inputs = graph.inputs._replace(features=features, max_ndim=max_ndim)
        vars(self).update(
            graph=Graph(inputs, graph.outputs, labels, conventions),
            dtype=inputs.dtype,
            n_inputs=inputs.width,
            n_outputs=graph.y.width,
            features=features,
            conventions=conventions,
            activation=activation_of(graph.y)[0],
        )
        vars(self).update(_backend=backend.current, node_scorers={}, _scorers={}, _derived={})

    @cached_property
    def classes(self) -> tuple[Any, ...] | None:
        return None if self.graph.classes is None else tuple(self.graph.classes.tolist())

    @cached_property
    def scaling(self) -> Scaling | None:
        """The one that every use of the inputs goes through, if there is one."""
        readers = [n for n in self.graph.nodes if any(each.op == "input" for each in n.operands)]
        return readers[0].parameter if [node.op for node in readers] == ["scaling"] else None

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; use replace({name}=...)")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _naming(self) -> dict[str, Any]:
        return {
            "features": self.features,
            "classes": self.graph.classes,
            "dtype": self.dtype.name,
            "conventions": self.conventions,
        }

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"graph": self.graph} | self._naming()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._arguments(), self.history)

    def replace(self, **changes: Any) -> Any:
        """A new model like this one, but for the constructor arguments given."""
        arguments = self._arguments()
        if unknown := changes.keys() - arguments.keys():
            known = ", ".join(name for name in arguments if name != "graph")
            raise TypeError(f"replace takes {known}, not {', '.join(sorted(unknown))}")
        if "activation" in changes:
            arguments.pop("alpha", None)
        return type(self)(**arguments | changes)

    def with_history(self, history: Any) -> Self:
        """Completes a new model, before anyone else has it."""
        vars(self)["history"] = history
        return self

    def without_history(self) -> Any:
        """The same model without the training rows that its history may hold."""
        return self if self.history is None else self.replace().with_history(FORGOTTEN)

    def derived(self, rewrite: Callable[[Graph], Graph]) -> "Model":
        """The model of another quantity of the same inputs, which is kept for later calls."""
        if (model := self._derived.get(rewrite)) is None:
            model = Model(rewrite(self.graph), features=self.features, conventions=self.conventions)
            self._derived[rewrite] = model
        return model

    def __repr__(self) -> str:
        ops = [node.name for node in self.graph.nodes if node.operands]
        shown = ops if len(ops) <= 12 else [*ops[:6], "...", *ops[-5:]]
        shape = f"{self.n_inputs} -> {self.n_outputs} by {' '.join(shown) or 'identity'}"
        return f"Model({', '.join([shape, *self._options_repr()])})"

    def _options_repr(self) -> list[str]:
        options = [f"dtype={self.dtype.name!r}"] if self.dtype != np.float64 else []
        for name, names in (("features", self.features), ("classes", self.classes)):
            if names is not None:
                shown = [*map(repr, names[:6]), *["..."] * (len(names) > 6)]
                options.append(f"{name}=[{', '.join(shown)}]")
        return options + [f"scaling={self.scaling}"] * (self.scaling is not None)

    def _scorer(self, method: str, threshold: float | None) -> Scorer:
        is_probability = isinstance(threshold, numbers.Real) and 0 <= threshold <= 1
        if threshold is not None and not is_probability:
            raise ValueError(f"threshold is a probability from 0 to 1, not {threshold!r}")
        if scorer := self._scorers.get((method, threshold)):
            return scorer
        output = head(self.graph, method, threshold)
        scorer = Scorer(self._backend, self.graph.inputs, output)
        if len(self._scorers) >= 32 and threshold is not None:  # a sweep of them must not pile up
            return scorer
        self._scorers[method, threshold] = scorer
        if self._backend != "python" and len(scorer.stages) == 1:
            labels = None if output.labels is None else tuple(output.labels.tolist())
            shaping = (Direct(self.graph.inputs, scorer.results), labels, output.keeps_axis)
            self._add_route(method, threshold, scorer.stages[0][0], scorer.dtype, *shaping)
        return scorer

    def _score(self, method: str, x: Any, out: Any, threshold: float | None = None) -> Any:
        if hasattr(type(x), "__dask_graph__") and library_of(x, ("dask",)):
            from ..runtime.lazy import score_lazily

            if out is not None:
                raise TypeError("a Dask collection gives a lazy result, so leave out `out`")
            score = partial(self.without_history()._score, method, out=None, threshold=threshold)
            return score_lazily(score, self.graph.inputs, x)
        return self._scorer(method, threshold)(x, out)


def checked_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"expected a Neuron, Layer, Network or Model, not {type(model).__name__}")
    return model


def _rebuild(kind: type[Model], arguments: dict[str, Any], history: Any) -> Model:
    return kind(**arguments).with_history(history)


def _runnable(dtype: np.dtype[Any], node: Node) -> Node:
    """The node with its weights in the dtype, if it can run at all."""
    rules = OPS[node.op]
    if rules.define and not rules.kernel:
        raise ValueError(
            f"the ONNX operator {rules.onnx} is supported only where it spells out one of "
            "fastneuron's activations"
        )
    if rules.parameter == "alpha" and not np.isfinite(node.parameter):
        raise ValueError(f"alpha must be a finite number, not {node.parameter!r}")
    if rules.parameter != "weights":
        return node
    return Node(node.op, *node.operands, parameter=node.parameter.checked(dtype))


def _labels(classes: Any, graph: Graph) -> Array:
    outputs = graph.y.width
    # Without an activation, only a weighted sum is known to decide by its sign.
    is_score = graph.link != "identity" or graph.z.op == "dense"
    has_boundary = is_score and graph.link not in WITHOUT_BOUNDARY
    if graph.link == "function" or (outputs == 1 and not has_boundary):
        raise ValueError(
            "classes need an activation that decides between them, such as sigmoid, step, "
            "identity or (with several outputs) softmax. Leave classes out for this one"
        )
    each = "each output" if outputs > 1 else "z <= 0 and one for z > 0"
    names = distinct_names(classes, max(outputs, 2), "classes", each)
    if isinstance(classes, np.ndarray) and classes.dtype.kind in "biufU":
        return classes.astype(classes.dtype.newbyteorder("="))
    # An array of text gives every row the room of the longest label.
    short = all(len(name) <= 64 for name in names if isinstance(name, str))
    if short and {type(name) for name in names} in ({bool}, {int}, {float}, {str}):
        labels = np.array(names)
        if [(type(name), name) for name in labels.tolist()] == [(type(n), n) for n in names]:
            return labels
    return np.fromiter(names, object)
