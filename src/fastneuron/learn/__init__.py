"""Learning a model's weights from examples."""

from .fitting import ConvergenceWarning, Fit, fit

__all__ = ["ConvergenceWarning", "Fit", "fit"]
