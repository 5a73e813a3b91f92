import numpy as np
import torch
from torch.nn import functional

from . import Way, on_arrays

ACTIVATE = {
    "identity": lambda z: z,
    "step": lambda z: z.gt_(0),
    "unit_step": lambda z: z.ge_(0),
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
    "relu": torch.relu_,
    "leaky_relu": functional.leaky_relu_,
    "elu": functional.elu_,
    "softplus": functional.softplus,
    "silu": lambda z: functional.silu(z, inplace=True),
    "gelu": functional.gelu,
    "gelu_tanh": lambda z: functional.gelu(z, approximate="tanh"),
    "exp": torch.exp_,
    "modified_huber": lambda z: z.add_(1).mul_(0.5).clamp_(0, 1),
    "softmax": lambda z: z.softmax(-1),
    "log_softmax": lambda z: z.log_softmax(-1),
}
torch.set_grad_enabled(False)


def forward(work, dtype):
    """Every layer writes into a tensor of its own, made beforehand."""
    layers = []
    for place, (weights, bias, name) in enumerate(work.layers, 1):
        weights, bias = torch.tensor(weights, dtype=dtype), torch.tensor(bias, dtype=dtype)
        neuron = len(bias) == 1 and place == len(work.layers)
        out = torch.empty((work.case.rows, len(bias))[: 2 - neuron], dtype=dtype)
        product = (torch.addmv, weights[0]) if neuron else (torch.addmm, weights.T)
        layers.append((*product, bias, out, ACTIVATE[name]))

    def call(z):
        for multiply, weights, bias, out, activate in layers:
            z = activate(multiply(bias, z, weights, out=out))
        return z

    return call


def ways(work):
    torch.set_num_threads(work.case.threads)
    dtype, form = getattr(torch, work.case.dtype), work.case.form
    call = forward(work, dtype)
    if isinstance(work.x, np.ndarray):
        x = torch.from_numpy(np.atleast_2d(work.x))
        yield Way(call if x.dtype == dtype else lambda x: call(x.to(dtype)), (x,))
    else:
        yield from on_arrays(work, lambda x: call(torch.from_numpy(x)), batch_only=True)
    if form == "float16":
        yield Way(forward(work, torch.float16), (x,), tolerance=1e-2)
