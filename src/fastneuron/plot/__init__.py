"""Pictures of models, drawn with matplotlib. Each function takes `ax=` and returns the axes."""

from .curves import activations, losses, regions, response
from .network import graph

__all__ = ["activations", "graph", "losses", "regions", "response"]
