"""Starts a process for each contender, and lets one run at a time."""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from math import inf

import psutil

from . import compiling

PEERS = (
    "numpy", "numba", "onnxruntime", "openvino", "torch", "jax", "sklearn", "polars", "python",
    "fallback",
)  # fmt: skip
LONG = 0.5  # seconds: a call this long evens out the noise by itself
THREAD_SETTINGS = (
    "FASTNEURON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS",
)  # fmt: skip


def environment(name, threads):
    # OPENBLAS_CORETYPE and its companion would hold NumPy to an old kernel.
    settings = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    settings |= dict.fromkeys(THREAD_SETTINGS, str(threads))
    settings |= {"ORT_DISABLE_TELEMETRY": "1", "JAX_PLATFORMS": "cpu", "PYTHONWARNINGS": "ignore"}
    return settings | ({"FASTNEURON_BACKEND": "python"} if name == "fallback" else {})


class Worker:
    """Suspended between cases, since idle OpenBLAS and ONNX Runtime threads spin."""

    def __init__(self, name, threads, avx2):
        module = "bench.bound" if name == "bound" else f"bench.peers.{name}"
        code = f"from bench.worker import main; main({module!r})"
        if avx2:  # before any library looks at the processor
            folder = compiling.build("hide_avx512")
            code = f"import sys; sys.path.append({folder!r}); import hide_avx512; {code}"
        self.process = psutil.Popen(
            [sys.executable, "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=compiling.ROOT,
            env=environment(name, threads),
        )
        if hasattr(self.process, "cpu_affinity"):  # JAX has no other limit on its threads
            self.process.cpu_affinity(self.process.cpu_affinity()[:threads])
        self.missing = pickle.load(self.process.stdout).get("missing")
        self.process.suspend()

    def ask(self, *request):
        if self.missing:
            return {"skipped": self.missing}
        try:
            self.process.resume()
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
            self.process.suspend()
        except (EOFError, OSError, psutil.NoSuchProcess):
            return {"error": "its process ended"}
        return reply

    def close(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()


def run(cases, peers, avx2, budget, progress):
    """Yield each case with every contender's result."""
    for threads in dict.fromkeys(case.threads for case in cases):
        # Numba's ways include its serial ones, and the last two never have threads.
        fewer = [1 << k for k in range((threads - 1).bit_length())]
        entrants = [(name, threads) for name in ("fastneuron", "bound", *peers)]
        entrants += [
            (n, k) for n in peers if n not in ("numba", "python", "fallback") for k in fewer
        ]
        with ExitStack() as stack:
            workers = {}
            for name, count in entrants:
                progress(f"starting {name}")
                workers[name, count] = Worker(name, count, avx2)
                stack.callback(workers[name, count].close)
            for case in (case for case in cases if case.threads == threads):
                yield case, contest(case, workers, budget, progress)


def contest(case, workers, budget, progress):
    results, best = {}, {}
    for (name, threads), worker in workers.items():
        progress(f"{case.name}: {name}")
        result = worker.ask("start", replace(case, threads=threads), budget)
        if name not in results or result.get("seconds", inf) < results[name].get("seconds", inf):
            results[name], best[name] = result, (worker, threads)
    timed = [name for name in results if "seconds" in results[name]]
    rivals = [name for name in timed if name in PEERS and name != "numba"]
    rivals.sort(key=lambda name: results[name]["seconds"])
    # A machine's speed drifts, so those that decide the verdict take further turns.
    for name in [name for name in timed if name not in rivals[2:]] * 2:
        if results[name].get("seconds", LONG) < LONG:
            results[name] = best[name][0].ask("again")
    for worker in workers.values():
        worker.ask("finish")
    return {name: result | {"threads": best[name][1]} for name, result in results.items()}
