"""A model as a dataflow graph: its ops, its rewrites and its schedule."""
