"""Models from PyTorch."""

import copy
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import numpy as np

from ..checks import Array, real_array
from ..graph.conventions import Conventions
from ..graph.folding import simplified
from ..graph.node import Node, input_of
from ..graph.spellings import softplus_up_to
from ..models.model import Model, Names
from . import probe
from .importing import Unsupported, as_model

ACTIVATIONS = {
    "Identity": "identity", "ReLU": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "SiLU": "silu",
}  # fmt: skip
SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}
DROPOUTS = ("Dropout", "Dropout1d", "AlphaDropout")
LINEARS = ("Linear", "NonDynamicallyQuantizableLinear")


def from_torch(module: Any, *, features: Names = None, classes: Names = None) -> Model:
    """Import a Linear, or nested Sequentials of them, and check it on probe rows."""
    leaves = list(_leaves(module))
    linears = [leaf for name, leaf in leaves if name in LINEARS]
    if not linears:
        names = ", ".join(name for name, _ in leaves)
        raise Unsupported(f"the module has no Linear layer, only: {names}")
    import torch

    hooks = torch.nn.modules.module
    if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
        raise Unsupported("a global forward hook is registered for every module. Remove it first")
    x, flat = input_of(linears[0].in_features), False
    for name, leaf in leaves:
        if name == "Flatten" and leaf.start_dim == 0 and x.width == 1 and leaf is leaves[-1][1]:
            flat = True
        else:
            x = _apply(x, name, leaf)
    wide = linears[0].weight.dtype == torch.float64
    conventions = Conventions(max_ndim=2) if any(starmap(_uses_axis_1, leaves)) else None
    naming = {"features": features, "classes": classes, "conventions": conventions}
    dtype, kind = np.dtype("f8" if wide else "f4"), torch.float64 if wide else torch.float32
    model = as_model(simplified(x, dtype), dtype, flat, **naming)
    if any(each.dtype != kind or each.device.type != "cpu" for each in module.parameters()):
        module = copy.deepcopy(module).to("cpu", kind)
    with torch.no_grad():
        probe.check(model, "__call__", lambda x: module(torch.from_numpy(x)), type(module).__name__)
    return model


def _leaves(module: Any) -> Iterator[tuple[str, Any]]:
    kind = probe.library_class(module, "torch")
    if module._forward_hooks or module._forward_pre_hooks:
        raise Unsupported(f"{type(module).__name__} has a forward hook. Remove it first")
    if kind.__name__ == "Sequential":
        for child in module:
            yield from _leaves(child)
    else:
        standard = kind.__module__.startswith("torch.nn.modules.")
        yield kind.__name__ if standard else f"{kind.__module__}.{kind.__name__}", module


def _uses_axis_1(name: str, module: Any) -> bool:
    """Whether it counts axes from the front, and so treats x of three axes otherwise than we do."""
    return name in ("BatchNorm1d", "Flatten") or (name in SOFTMAXES and module.dim != -1)


def _values(tensor: Any, default: float = 0.0) -> Array:
    return np.array(default) if tensor is None else real_array(tensor.cpu(), "a parameter")


def _apply(x: Node, name: str, module: Any) -> Node:
    if name in (*DROPOUTS, "BatchNorm1d") and module.training:
        raise Unsupported(f"{name} is in training mode. Call module.eval() first")
    if name in LINEARS:
        return x.dense(_values(module.weight), _values(module.bias))
    if name in ACTIVATIONS:
        return x.then(ACTIVATIONS[name])
    if name in DROPOUTS or (name == "Flatten" and (module.start_dim, module.end_dim) == (1, -1)):
        return x
    if name in SOFTMAXES and module.dim in (None, 1, -1):
        return x.then(SOFTMAXES[name])
    if name == "LeakyReLU":
        return x.then("leaky_relu", parameter=module.negative_slope)
    if name == "ELU":
        return x.then("elu", parameter=module.alpha)
    if name == "GELU":
        return x.then("gelu_tanh" if module.approximate == "tanh" else "gelu")
    if name == "Softplus":
        return Node("divide", softplus_up_to(x.affine(module.beta), module.threshold), module.beta)
    if name == "BatchNorm1d" and module.running_var is not None and module.num_features == x.width:
        spread = np.sqrt(_values(module.running_var).astype(float) + module.eps)
        x = x.standardized(_values(module.running_mean), spread)
        return x.affine(_values(module.weight, 1), _values(module.bias))
    raise Unsupported(
        f"{name}({module.extra_repr()}) is not supported. docs/importing.md lists what is; "
        "a module with its own forward may still import through ONNX"
    )
