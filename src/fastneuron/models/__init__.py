"""Neuron, Layer, Network and Model: what users hold, each a view of a graph."""
