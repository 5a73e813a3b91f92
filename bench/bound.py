"""An estimate of the least time that a workload could take here.

It is the longest of three: moving its bytes at the rate of the fastest of two neurons and a bare
loop on as many, its multiply-adds at the peak rate, and its activations at their own rate.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

import fastneuron as fn
from fastneuron.runtime.aligned import aligned_zeros

from . import compiling, timing
from .peers import Way

READING_WIDTHS = (64, 512)


def compile_probe():
    backend, kernels = fn.info().backend, compiling.ROOT / "src/fastneuron/kernels"
    folder = compiling.build(
        "probe",
        backend,
        include_dirs=[str(kernels), str(kernels / "simd")],
        define_macros=[("REAL_BITS", "32"), ("SIMD_HEADER", f'"{backend}.h"')],
        extra_compile_args=["-O3", "-w"] + ["-march=native"] * backend.startswith("avx"),
    )
    sys.path.insert(0, folder)
    return __import__("probe")


PROBE = compile_probe()


def peak_flops(threads):
    """In float32."""
    with ThreadPoolExecutor(threads) as pool:
        rates = []
        for _ in range(5):
            start = time.perf_counter()
            done = pool.map(lambda _: PROBE.multiply(4_000_000, 0.5)[0], range(threads))
            rates.append(sum(done) / (time.perf_counter() - start))
    return statistics.median(rates)


def seconds_of(model, x, budget):
    return statistics.median(timing.batches(Way(model, (x,), out=model(x)), budget))


def reading_seconds(size, budget):
    memory = aligned_zeros((max(size // 4, max(READING_WIDTHS)),), np.dtype(np.float32))
    memory[:] = 1
    part, start = memory[: len(memory) // 128 * 128].view(np.uint8), time.perf_counter()
    done = PROBE.read(part, 1 + 2 * 10**8 // len(part))[0]
    rates = [(time.perf_counter() - start) / done]
    for width in READING_WIDTHS:
        x = memory[: len(memory) // width * width].reshape(-1, width)
        rates.append(seconds_of(fn.Neuron(np.ones(width, np.float32)), x, budget) / x.nbytes)
    return size * min(rates)


@cache
def activation_seconds(name, dtype):
    """For one value on one thread."""
    x = np.linspace(-3, 3, 8192 // dtype.itemsize, dtype=dtype)
    names = "exp" if "softmax" in name else name, "identity"
    with_it, without = (seconds_of(fn.Neuron(1, 0, n, dtype=dtype), x, 0.1) for n in names)
    return 0 if name in ("identity", "relu") else max(with_it - without, 0) / len(x)


class Contest:
    def __init__(self, _peer, case, budget):
        self.case, self.work, self.budget = case, case.workload(), budget
        self.samples, self.result = {"memory": [], "FMA": [], "activations": []}, {}
        if hasattr(self.work, "flops") and not case.lone:
            self.size = self.work.traffic()
            self.again()

    def again(self):
        case, work, dtype = self.case, self.work, self.work.dtype
        row = sum(len(bias) * activation_seconds(name, dtype) for _, bias, name in work.layers)
        self.samples["activations"].append(row * case.rows / case.threads)
        self.samples["memory"].append(reading_seconds(self.size, self.budget / 3))
        self.samples["FMA"].append(work.flops() * dtype.itemsize / 4 / peak_flops(case.threads))
        seconds, cause = max((statistics.median(v), name) for name, v in self.samples.items())
        self.result = {"seconds": seconds, "cause": cause}
