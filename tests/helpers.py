import os
import subprocess
import sys
import textwrap
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.runtime import backend

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, /proc or rlimits")
unsanitized = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="ASan has its own allocator")


def on(name, model):
    """The same model on another back end."""
    with mock.patch.object(backend, "current", name):
        return model.replace()


def network(rng, sizes, dtype, hidden="relu", last="identity", **options):
    layers = [
        fn.Layer(
            (rng.normal(size=(outputs, inputs)) / np.sqrt(inputs)).astype(dtype),
            rng.normal(size=outputs),
            last if place == len(sizes) - 2 else hidden,
        )
        for place, (inputs, outputs) in enumerate(pairwise(sizes))
    ]
    return fn.Network(layers, **options)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def assert_close(actual, expected, dtype, slack=100):
    """For values of about 1 that went through a few layers."""
    tolerance = slack * np.finfo(dtype).eps
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def run_python(code, timeout=120, **environment):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def refusals_under_a_cap(reader, folder):
    """The error for each file in the folder, from a process with little memory and time to add."""
    code = f"""
        import pathlib, resource, fastneuron as fn
        read = fn.{reader}
        if read is fn.from_onnx:
            import onnx
        held = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (held + 2**28,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for path in pathlib.Path({str(folder)!r}).iterdir():
            try:
                read(path)
            except ValueError as error:
                print(error)
    """
    return output_of(code)


def output_of(code, **options):
    done = run_python(code, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
