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
    layers = [
        (torch.tensor(weights, dtype=dtype), torch.tensor(bias, dtype=dtype), ACTIVATE[name])
        for weights, bias, name in work.layers
    ]

    def call(z):
        for weights, bias, activate in layers:
            if len(bias) == 1 and z.ndim == 2 and weights is layers[-1][0]:
                z = activate(torch.addmv(bias, z, weights[0]))
            else:
                z = activate(functional.linear(z, weights, bias))
        return z

    return call


def ways(work):
    torch.set_num_threads(work.case.threads)
    dtype, form = getattr(torch, work.case.dtype), work.case.form
    call = forward(work, dtype)
    if form in ("array", "fortran"):
        yield Way(call, (torch.from_numpy(work.x),))
    elif form in ("uint8", "int8", "float16"):
        yield Way(lambda x: call(x.to(dtype)), (torch.from_numpy(work.x),))
    else:
        yield from on_arrays(work, lambda x: call(torch.from_numpy(x)))
    if form == "float16":
        yield Way(forward(work, torch.float16), (torch.from_numpy(work.x),), tolerance=1e-2)
