"""Quantities that follow from a model's inputs, computed as a model's own outputs are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .activations import Function
from .base import Model
from .heads import Ending
from .models import Unit
from .steps import Step


class Formula(NamedTuple):
    steps: list[Step | Function]
    dtype: np.dtype[Any]
    width: int | None = None  # of the result's last axis, if it has one
    names: tuple[Any, ...] | None = None  # along that axis


Recipe = Callable[[Unit], Formula]


class Derived(Model):
    """Takes whatever its source takes, and gives the formula's result."""

    def __init__(self, source: Unit, recipe: Recipe) -> None:
        steps, dtype, width, names = recipe(source)
        labels = None if names is None else np.fromiter(names, object)
        ending = Ending("identity", None, width or 1, width is not None, labels, dtype)
        self._connect(source._inputs._replace(dtype=dtype), steps, ending)
        vars(self).update(source=source, recipe=recipe)

    def _arguments(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("source", "recipe")}


def derived(source: Unit, recipe: Recipe) -> Model:
    known: dict[Recipe, Model] = vars(source).setdefault("_derived", {})
    if recipe not in known:
        known[recipe] = Derived(source, recipe)
    return known[recipe]
