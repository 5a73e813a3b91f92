"""A model's input stage: the parameter of the `scaling` op."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array, finite, frozen, parameter_array

NEUTRAL = {"mean": 0.0, "scale": 1.0, "fill": np.nan, "low": -np.inf, "high": np.inf}


def _neutral(name: str, values: Array) -> Array:
    result: Array = np.isnan(values) if name == "fill" else values == NEUTRAL[name]
    return result


class Scaling:
    """What happens to each input before the first layer, inside the same native call.

    In order: NaN becomes `fill`, the value is clipped to [`low`, `high`], and the result is
    `(x - mean) / scale`. Each argument is one number, or one for each input.
    """

    mean: Array
    scale: Array
    fill: Array
    low: Array
    high: Array

    def __init__(
        self,
        mean: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        fill: ArrayLike = np.nan,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> None:
        given = zip(NEUTRAL, (mean, scale, fill, low, high), strict=True)
        fields = {name: parameter_array(value, name).astype(np.float64) for name, value in given}
        shapes = {values.shape for values in fields.values()} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(
                "each argument of Scaling is one number or one for each input, "
                f"but their shapes are {sorted(shapes)}"
            )
        shape = shapes.pop() if shapes else ()
        for name, values in fields.items():
            finite(np.where(_neutral(name, values), 0, values), values.dtype, name)
            vars(self)[name] = frozen(np.broadcast_to(values, shape))
        if (self.scale == 0).any():
            raise ValueError("scale must not be 0. Use 1 for a constant input")
        if (self.low > self.high).any():
            raise ValueError("low must not be above high")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Scaling cannot be changed; make a new one")

    def __setstate__(self, state: dict[str, Array]) -> None:
        Scaling.__init__(self, **state)

    def __repr__(self) -> str:
        shown = (f"{name}={short(getattr(self, name))}" for name in self.in_use())
        return f"Scaling({', '.join(shown)})"

    def in_use(self) -> list[str]:
        """The names of the fields that change some input."""
        return [name for name, values in vars(self).items() if not _neutral(name, values).all()]

    def widened(self, inputs: int) -> "Scaling":
        """The same scaling with a value for each input."""
        if self.mean.shape not in ((), (inputs,)):
            raise ValueError(f"the model has {inputs} inputs, but its scaling has {len(self.mean)}")
        if self.mean.shape:
            return self
        return Scaling(**{name: np.full(inputs, values) for name, values in vars(self).items()})

    def transform(self, x: Array) -> Array:
        """What the first layer sees, in float64."""
        filled = np.where(np.isnan(x), self.fill, x)
        result: Array = (np.clip(filled, self.low, self.high) - self.mean) / self.scale
        return result


def short(values: Array) -> str:
    text = np.array2string(values, separator=", ", threshold=8, edgeitems=3, precision=6)
    return " ".join(text.split())
