"""Turns whatever the caller has into one description of rows."""

from typing import Any

from ..rows import Inputs, Rows
from .arrays import from_array


def describe(x: Any, inputs: Inputs) -> Rows:
    return from_array(x, inputs)
