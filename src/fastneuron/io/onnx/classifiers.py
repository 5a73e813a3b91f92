"""Reading a classifier's label and score outputs as one model."""

from typing import Any, NamedTuple

import numpy as np

from ...graph.conventions import Conventions
from ...graph.folding import is_mirrored, same, simplified
from ...graph.graph import PROBABILITIES, is_activation, preactivation_of
from ...graph.node import Node, ordered
from ...graph.ops import SOFTMAXES
from ...graph.recognition import formulas, match
from ...graph.spellings import normalised, normalised_or_zero
from ..importing import Unsupported
from .values import Label, Value, Zipped

# Taking the largest of these gives the class that taking the largest z does, but for rounding.
ORDER_KEEPING = ("sigmoid", "tanh", *SOFTMAXES)


def _or_uniform(y: Node) -> Node:
    total = y.then("sum")
    is_empty = 1 - (total.then("abs") > 0)
    return (y + is_empty) / (total + is_empty * y.width)


# The ways to scale probabilities to add up to 1, by what they make of a row of zeros.
NORMALISERS = (
    (normalised, "nan"),
    (lambda y: y / y.then("abs").then("sum"), "nan"),
    (normalised_or_zero, "zero"),
    (_or_uniform, "uniform"),
)


class Scores(NamedTuple):
    y: Node  # simplified
    all_zero: str | None  # where they were then scaled to add up to 1

    @property
    def z(self) -> Node:
        return preactivation_of(self.y)


def _scores(node: Node, dtype: np.dtype[Any]) -> Scores:
    place = {each: i for i, each in enumerate(ordered(node))}
    for formula, operand in formulas(node, place):
        for spelling, all_zero in NORMALISERS:
            is_match = np.all(match(formula, operand, spelling, dtype) == 1)
            if is_match and (y := simplified(operand, dtype)).op in (*PROBABILITIES, "softmax"):
                return Scores(y, all_zero)
    return Scores(simplified(node, dtype), None)


def _unmirrored(scores: Scores, dtype: np.dtype[Any]) -> Scores:
    if not is_mirrored(scores.z) or (is_activation(scores.y) and scores.y.op not in PROBABILITIES):
        return scores
    return scores._replace(y=simplified(scores.y.select([1]), dtype))


def classifier(outputs: dict[str, Any], dtype: np.dtype[Any]) -> tuple[Node, dict[str, Any]]:
    """The simplified y that stands for all the outputs, with its classes and conventions."""
    tensors = list(outputs.values())
    decided = [_scores(each.scores, dtype) for each in tensors if isinstance(each, Label)]
    given = [_scores(each.scores, dtype) for each in tensors if isinstance(each, Zipped)]
    given += [_scores(each.node, dtype) for each in tensors if isinstance(each, Value)]
    names = [each.classes for kind in (Label, Zipped) for each in tensors if type(each) is kind]
    if len(tensors) == len(decided) == 1:
        [(y, all_zero)] = decided
        if is_activation(y) and y.op not in ORDER_KEEPING:  # its own ties must decide
            return y.then("identity"), {"classes": names[0]}
    if not any(each.y.op in SOFTMAXES for each in decided + given):
        decided, given = ([_unmirrored(each, dtype) for each in part] for part in (decided, given))
    every = given + decided
    links = {each.y.op for each in every if each.y is not each.z}
    is_stepped = any(each.y.op == "step" for each in given) and not decided
    links -= {"step"} if is_stepped else set()
    agree = all(same(every[0].z, each.z) for each in every[1:])
    is_known = len(links) <= 1 and links <= {*ORDER_KEEPING, *PROBABILITIES}
    if not (agree and is_known and (names or is_stepped)):
        raise Unsupported(
            f"the outputs {', '.join(outputs)} are not one classifier's label and scores. "
            "Choose one with output="
        )
    y, all_zero = next((each for each in every if each.y.op in links), every[0])
    if y.width == 1 or y.op not in (*PROBABILITIES, "step"):
        return y, {"classes": names[0] if names else None}
    if not decided and not all_zero:  # each label is decided on its own
        return y, {}
    rule = all_zero if all_zero and y.op == "modified_huber" else "uniform"
    own = Conventions(all_zero=rule, normalized=bool(all_zero or not given))
    return y, {"classes": names[0], "conventions": None if own == Conventions() else own}
