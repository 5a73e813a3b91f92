import numpy as np
import pytest

import fastneuron as fn
from fastneuron.runtime import backend as backend_module

AVAILABLE = fn.info().available


def _use(request, monkeypatch):
    monkeypatch.setattr(backend_module, "current", request.param)
    return request.param


@pytest.fixture(params=AVAILABLE)
def backend(request, monkeypatch):
    """Models built during the test run on each back end in turn."""
    return _use(request, monkeypatch)


@pytest.fixture(params=[name for name in AVAILABLE if name != "python"])
def compiled(request, monkeypatch):
    return _use(request, monkeypatch)


@pytest.fixture(params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(autouse=True)
def default_threads():
    yield
    fn.set_num_threads(None)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="fuzz and look for leaks at full length")


@pytest.fixture
def slow(request):
    return request.config.getoption("--slow")


@pytest.fixture
def fuzz_rounds(slow):
    return 60_000 if slow else 1500
