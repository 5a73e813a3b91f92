"""The compiled back ends: what stands between Python objects and the kernels."""
