"""The arithmetic: one Cython source, built once per instruction set and dtype."""
