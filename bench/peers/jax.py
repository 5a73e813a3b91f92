import jax
import jax.numpy as jnp

from . import Way, on_arrays

ACTIVATE = {
    "step": lambda z: (z > 0).astype(z.dtype),
    "unit_step": lambda z: (z >= 0).astype(z.dtype),
    "gelu": lambda z: jax.nn.gelu(z, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "exp": jnp.exp,
    "modified_huber": lambda z: jnp.clip(z * 0.5 + 0.5, 0, 1),
}
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def ways(work):
    @jax.jit
    def forward(z):
        z = z.astype(work.dtype)
        for weights, bias, name in work.layers:
            z = (ACTIVATE.get(name) or getattr(jax.nn, name))(z @ weights.T + bias)
        return z

    def call(x):
        return forward(x).block_until_ready()

    if work.case.form in ("array", "uint8", "int8", "float16"):
        yield Way(call, (jnp.asarray(work.x),))
    else:
        yield from on_arrays(work, call)
