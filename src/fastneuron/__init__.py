"""Fast artificial neurons, y = f(w·x + b), on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .graph.conventions import Conventions
from .graph.scaling import Scaling
from .models.layers import Layer, Network, Neuron
from .models.model import Model
from .runtime.backend import info
from .runtime.threads import set_num_threads

if TYPE_CHECKING:
    from . import geometry, plot
    from .explaining import Explanation, contributions, explain
    from .io.onnx.exporter import to_onnx
    from .io.onnx.importer import from_onnx
    from .io.sklearn import from_sklearn
    from .io.statsmodels import from_statsmodels
    from .io.storage import load, save
    from .io.torch import from_torch
    from .learn import ConvergenceWarning, Fit, fit

__version__ = "0.1.0"
__all__ = [
    "Conventions", "ConvergenceWarning", "Explanation", "Fit", "Layer", "Model", "Network",
    "Neuron", "Scaling", "contributions", "explain", "fit", "from_onnx", "from_sklearn",
    "from_statsmodels", "from_torch", "geometry", "info", "load", "plot", "save",
    "set_num_threads", "to_onnx",
]  # fmt: skip

# Imported at first use, so that a server which only scores starts quickly.
_LAZY = {
    "io.onnx.importer": ["from_onnx"],
    "io.onnx.exporter": ["to_onnx"],
    "io.sklearn": ["from_sklearn"],
    "io.statsmodels": ["from_statsmodels"],
    "io.torch": ["from_torch"],
    "io.storage": ["load", "save"],
    "learn": ["ConvergenceWarning", "Fit", "fit"],
    "explaining": ["Explanation", "contributions", "explain"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("estimators", "geometry", "plot"):
            return import_module(f".{name}", __name__)
        for module in (module for module, names in _LAZY.items() if name in names):
            return globals().setdefault(name, getattr(import_module(f".{module}", __name__), name))
        raise AttributeError(f"module 'fastneuron' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
