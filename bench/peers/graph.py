"""The workload as an ONNX model, written as the usual exporters write it."""

import numpy as np
from onnx import helper, numpy_helper

OPERATORS = {
    "sigmoid": ("Sigmoid", {}), "tanh": ("Tanh", {}), "relu": ("Relu", {}), "elu": ("Elu", {}),
    "leaky_relu": ("LeakyRelu", {}), "softplus": ("Softplus", {}), "gelu": ("Gelu", {}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}), "exp": ("Exp", {}), "softmax": ("Softmax", {}),
    "log_softmax": ("LogSoftmax", {}), "modified_huber": ("HardSigmoid", {"alpha": 0.5}),
}  # fmt: skip


def serialized(work):
    real = helper.np_dtype_to_tensor_dtype(work.dtype)
    nodes, constants = [], {"zero": np.zeros((), work.dtype)}

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    # Small integers and halves are widened inside the graph, which beats doing it in NumPy.
    native = work.case.form in ("uint8", "int8", "float16")
    z = add("Cast", "x", to=real) if native else "x"
    for i, (weights, bias, name) in enumerate(work.layers):
        constants |= {f"w{i}": weights.T, f"b{i}": bias}
        z = add("Gemm", z, f"w{i}", f"b{i}")
        if name == "silu":
            z = add("Mul", z, add("Sigmoid", z))
        elif "step" in name:
            z = add(
                "Cast", add("Greater" if name == "step" else "GreaterOrEqual", z, "zero"), to=real
            )
        elif name != "identity":
            z = add(OPERATORS[name][0], z, **OPERATORS[name][1])
    case = work.case
    given = helper.np_dtype_to_tensor_dtype(np.dtype(case.form)) if native else real
    graph = helper.make_graph(
        nodes,
        "workload",
        [helper.make_tensor_value_info("x", given, [case.rows, case.sizes[0]])],
        [helper.make_tensor_value_info(z, real, [case.rows, case.sizes[-1]])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return model.SerializeToString(), native
