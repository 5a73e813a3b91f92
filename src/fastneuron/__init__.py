"""Fast artificial neurons, y = f(w·x + b), on the CPU."""

from .backend import info
from .base import Model
from .models import Layer, Network, Neuron
from .scaling import Scaling
from .threads import set_num_threads

__version__ = "0.1.0"
__all__ = ["Layer", "Model", "Network", "Neuron", "Scaling", "info", "set_num_threads"]
