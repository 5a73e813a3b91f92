"""The least time that a workload could take here: bytes ÷ bandwidth, or FLOPs ÷ peak FMA rate."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

import fastneuron as fn
from fastneuron.native.packing import aligned_zeros

ROOT = Path(__file__).parent.parent


@cache
def probe():
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension

    backend, kernels = fn.info().backend, ROOT / "src/fastneuron/kernels"
    folder = str(ROOT / "build/probe" / backend)
    extension = Extension(
        "probe",
        [str(ROOT / "bench/probe.pyx")],
        include_dirs=[str(kernels), str(kernels / "simd")],
        define_macros=[("REAL_BITS", "32"), ("SIMD_HEADER", f'"{backend}.h"')],
        extra_compile_args=["-O3", "-w"] + ["-march=native"] * backend.startswith("avx"),
    )
    modules = cythonize([extension], build_dir=folder, include_path=[str(ROOT / "src")], quiet=True)
    build = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
    build.build_lib = build.build_temp = folder
    build.ensure_finalized()
    build.run()
    sys.path.insert(0, folder)
    return __import__("probe")


def best_rate(task, shares):
    with ThreadPoolExecutor(len(shares)) as threads:
        rates = []
        for _ in range(4):
            start = time.perf_counter()
            done = sum(count for count, _ in threads.map(task, shares))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)


class Contest:
    def __init__(self, _peer, case, _budget):
        work = case.workload()
        self.result = {}
        if not hasattr(work, "flops"):
            return
        self.threads, self.itemsize = case.threads, work.dtype.itemsize
        self.size, self.flops = work.traffic(), work.flops()
        self.result = {"flops": 0, "bandwidth": 0}
        self.again()

    def again(self):
        flops = best_rate(lambda _: probe().multiply(3_000_000, 0.5), range(self.threads))
        share = max(4096, self.size // self.threads // 4096 * 4096)
        memory = aligned_zeros((self.threads, share), np.dtype(np.uint8))
        memory[:] = 63
        bandwidth = best_rate(lambda part: probe().read(part, 1 + 5 * 10**8 // share), list(memory))
        flops = max(flops * 4 / self.itemsize, self.result["flops"])
        bandwidth = max(bandwidth, self.result["bandwidth"])
        seconds, bound = max((self.size / bandwidth, "memory"), (self.flops / flops, "FMA"))
        self.result = {"seconds": seconds, "bound": bound, "flops": flops, "bandwidth": bandwidth}
