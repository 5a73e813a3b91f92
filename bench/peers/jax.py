from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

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

    if work.case.form in ("array", "uint8", "int8", "float16") and not work.case.lone:
        x = jnp.asarray(work.x)
        yield Way(call, (x,))
        if work.case.rows * work.case.sizes[-1] > 30_000:
            # Donating the last result is JAX's way to reuse an output.
            into = jax.jit(lambda x, _: forward(x), donate_argnums=1, keep_unused=True)
            kept = [call(x)]

            def reusing(x):
                kept[0] = into(x, kept[0])
                return kept[0].block_until_ready()

            yield Way(reusing, (x,), np.array)
    else:
        yield from on_arrays(work, call)


def fit_ways(work):
    """Adam, with a whole epoch compiled as one loop."""
    case, rng = work.case, np.random.default_rng(0)
    if not case.batch:
        return

    def loss(layers, z, y):
        for weights, bias in layers[:-1]:
            z = jax.nn.relu(z @ weights + bias)
        z = (z @ layers[-1][0] + layers[-1][1])[:, 0]
        return jnp.mean(jax.nn.softplus(z) - y * z)

    @jax.jit
    def epoch(state, x, y, batches):
        def step(state, rows):
            layers, mean, square, steps = state
            slope = jax.grad(loss)(layers, x[rows], y[rows])
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slope)
            square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, slope)
            rate = work.rate * jnp.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
            layers = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), layers, mean, square
            )
            return (layers, mean, square, steps + 1), None

        return jax.lax.scan(step, state, batches)[0]

    def uniform(bound, *shape):
        return rng.uniform(-bound, bound, shape).astype(work.dtype)

    def call(x, y):
        bounds = [(a, b, (6 / (a + b)) ** 0.5) for a, b in pairwise(case.sizes)]
        layers = [(uniform(bound, a, b), uniform(bound, b)) for a, b, bound in bounds]
        zeros = jax.tree.map(np.zeros_like, layers)
        state = layers, zeros, zeros, work.dtype.type(1)
        for _ in range(work.epochs):
            order = rng.permutation(len(x))[: len(x) // case.batch * case.batch]
            state = epoch(state, x, y, order.reshape(-1, case.batch))
        return jax.tree.map(np.asarray, state[0]), None

    yield Way(call, (jnp.asarray(work.x), jnp.asarray(work.y, work.dtype)))
