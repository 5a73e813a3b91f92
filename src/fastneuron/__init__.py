"""Fast artificial neurons, y = f(w·x + b), on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .backend import info
from .base import Model
from .conventions import Conventions
from .models import Layer, Network, Neuron
from .scaling import Scaling
from .threads import set_num_threads

if TYPE_CHECKING:
    from . import geometry, plot
    from .convert.onnx_export import to_onnx
    from .convert.onnx_import import from_onnx
    from .convert.sklearn import from_sklearn
    from .convert.statsmodels import from_statsmodels
    from .convert.torch import from_torch
    from .explaining import Explanation, contributions, explain
    from .learn import ConvergenceWarning, Fit, fit
    from .storage import load, save

__version__ = "0.1.0"
__all__ = [
    "Conventions", "ConvergenceWarning", "Explanation", "Fit", "Layer", "Model", "Network",
    "Neuron", "Scaling", "contributions", "explain", "fit", "from_onnx", "from_sklearn",
    "from_statsmodels", "from_torch", "geometry", "info", "load", "plot", "save",
    "set_num_threads", "to_onnx",
]  # fmt: skip

# Imported at first use, so that a server which only scores starts quickly.
_LAZY = {
    "from_onnx": "convert.onnx_import",
    "from_sklearn": "convert.sklearn",
    "from_statsmodels": "convert.statsmodels",
    "from_torch": "convert.torch",
    "to_onnx": "convert.onnx_export",
    "ConvergenceWarning": "learn",
    "Fit": "learn",
    "fit": "learn",
    "Explanation": "explaining",
    "contributions": "explaining",
    "explain": "explaining",
    "estimators": "estimators",
    "geometry": "geometry",
    "plot": "plot",
    "load": "storage",
    "save": "storage",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'fastneuron' has no attribute {name!r}")
        module = import_module(f".{_LAZY[name]}", __name__)
        return globals().setdefault(name, module if _LAZY[name] == name else getattr(module, name))

    def __dir__() -> list[str]:
        return __all__
