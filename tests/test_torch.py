import pickle

import numpy as np
import pytest
from helpers import assert_close

import fastneuron as fn

torch = pytest.importorskip("torch")
nn = torch.nn


def trained_norm(width):
    norm = nn.BatchNorm1d(width)
    norm(torch.randn(20, width) * 2 + 1)
    nn.init.normal_(norm.weight)
    nn.init.normal_(norm.bias)
    return norm


def every_supported_layer():
    torch.manual_seed(0)
    activations = [
        nn.ReLU(inplace=True), nn.Tanh(), nn.GELU(), nn.GELU("tanh"), nn.Softplus(), nn.SiLU(),
        nn.ELU(0.7), nn.LeakyReLU(0.2), nn.Sigmoid(),
    ]  # fmt: skip
    blocks = [nn.Sequential(nn.Linear(7, 7), each) for each in activations]
    for block in blocks:
        nn.init.normal_(block[0].weight, std=0.6)
    return nn.Sequential(
        nn.Flatten(), trained_norm(6), nn.Linear(6, 7, bias=False), trained_norm(7), nn.ReLU(),
        trained_norm(7), nn.Dropout(), *blocks, nn.Identity(), nn.Linear(7, 3), nn.LogSoftmax(1),
    ).eval()  # fmt: skip


def test_every_supported_layer(dtype, rng):
    module, x = every_supported_layer(), rng.normal(size=(30, 2, 3)).astype(dtype)
    module = module.double() if dtype == np.float64 else module
    model = fn.from_torch(module, classes=["a", "b", "c"])
    assert model.dtype == dtype
    assert_close(model(x.reshape(30, 6)), module(torch.from_numpy(x)).detach(), dtype)
    with pytest.raises(ValueError, match=r"reshape\(-1, 6\)"):
        model(x)


def test_shapes_follow_the_module():
    x = torch.ones(4, 3)
    for module in (nn.Linear(3, 1), nn.Sequential(nn.Linear(3, 1), nn.Flatten(0))):
        assert fn.from_torch(module)(x).shape == module(x).shape


def test_half_precision_is_computed_in_float32():
    module = nn.Linear(3, 2).bfloat16()
    assert fn.from_torch(module).dtype == np.float32
    assert module.weight.dtype == torch.bfloat16


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def hooked():
    module = nn.Linear(2, 2)
    module.register_forward_hook(lambda _module, _x, y: y * 2)
    return module


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.Linear(2, 2), nn.Dropout()), r"eval\(\)"),
        (nn.Sequential(nn.Linear(2, 2), nn.ReLU6()), "ReLU6"),
        (nn.Sequential(nn.Linear(2, 2), nn.Softmax(0)), r"Softmax\(dim=0\)"),
        (
            nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2, track_running_stats=False)).eval(),
            "BatchNorm1d",
        ),
        (nn.Conv1d(1, 1, 1), "Conv1d"),
        (Residual(nn.Linear(2, 2)), "Residual overrides Sequential.forward"),
        (hooked(), "hook"),
    ],
)
def test_refusals(module, message):
    with pytest.raises(ValueError, match=message):
        fn.from_torch(module)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("dynamo", "opset"), [(False, 9), (False, 13), (False, 20), (True, 18), (True, 21)]
)
@pytest.mark.parametrize("fixed_batch", [True, False])
def test_both_onnx_exporters(tmp_path, dynamo, opset, fixed_batch):
    pytest.importorskip("onnxscript")
    module, x, path = every_supported_layer(), torch.randn(5, 2, 3), tmp_path / "model.onnx"
    axes = None if fixed_batch else {"x": {0: "rows"}}
    options = {"dynamo": dynamo, "opset_version": opset, "input_names": ["x"], "dynamic_axes": axes}
    torch.onnx.export(module, (x[:2],), path, **options)
    assert_close(fn.from_onnx(path)(x.flatten(1)), module(x).detach(), np.float32)


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1), nn.BatchNorm1d(3)], ids=str)
def test_a_layer_that_counts_axes_from_the_front_takes_no_third(last):
    module, x = nn.Sequential(nn.Linear(3, 3), last).eval(), np.ones((2, 3, 3), np.float32)
    model = pickle.loads(pickle.dumps(fn.from_torch(module)))
    assert model(x[0]).shape == (3, 3)
    for given in (x, x.tolist(), torch.from_numpy(x)):
        with pytest.raises(ValueError, match=r"up to 2 axes.*reshape\(-1, 3\)"):
            model(given)
    assert fn.from_torch(nn.Sequential(module[0], nn.Softmax(-1)))(x).shape == x.shape


@pytest.mark.parametrize("name", ["forward_hook", "forward_pre_hook"])
def test_global_hooks_are_refused(name):
    register = getattr(nn.modules.module, f"register_module_{name}")
    with register(lambda *_: None), pytest.raises(ValueError, match="global forward hook"):
        fn.from_torch(nn.Linear(2, 2))


def test_helpers_follow_the_callers_floating_point_mode(compiled):
    fn.set_num_threads(3)
    model, x = fn.Layer(np.full((8, 8), 1e-20, "f4")), np.full((200_000, 8), 1e-20, "f4")
    try:
        for flush in (False, True, False):
            torch.set_flush_denormal(flush)
            bits = model(x).view(np.int32)
            assert bits.min() == bits.max() and (bits.max() == 0) == flush
    finally:
        torch.set_flush_denormal(False)
