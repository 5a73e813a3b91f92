"""The timings that matter inside a server, which have no peer."""

import os
import signal
import statistics
import subprocess
import sys
import threading
import time

import numpy as np

import fastneuron as fn

from .cases import case
from .report import duration

IMPORT = """
import time, numpy
start = time.perf_counter()
import fastneuron
print(time.perf_counter() - start)
"""


def import_seconds():
    runs = (subprocess.check_output([sys.executable, "-c", IMPORT]) for _ in range(9))
    return statistics.median(map(float, runs))


def idle_seconds():
    work = case("16-64-64-1", 100_000).workload()
    work.model()(work.x)
    time.sleep(0.5)  # NumPy's own threads spin for a while after they start
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start


def beside_a_busy_process(sizes, rows):
    """The default thread count's mean time over one thread's, taking turns."""
    work = case(sizes, rows).workload()
    model, calls, seconds = work.model(), {1: 0, None: 0}, {1: 0, None: 0}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for threads in [1, None] * 6:
                fn.set_num_threads(threads)
                start = time.perf_counter()
                while time.perf_counter() < start + 0.15:
                    model(work.x)
                    calls[threads] += 1
                seconds[threads] += time.perf_counter() - start
        finally:
            busy.kill()
    return seconds[None] / calls[None] / (seconds[1] / calls[1])


def interrupt_seconds(call):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - start - 1


def report():
    yield f"import, on top of NumPy: {duration(import_seconds())} (target 15 ms)"
    yield f"CPU used in an idle second: {duration(idle_seconds())}"
    shapes = [
        ("16-64-64-1", 200),
        ("16-64-64-1", 1000),
        ("30-1", 5000),
        ("3-1", 100_000),
        ("21-50-7", 10_000),
        ("1024-1024", 1),
    ]
    for sizes, rows in [*shapes, ("16-64-64-1", 100_000)]:
        ratio = beside_a_busy_process(sizes, rows)
        yield f"{sizes} x{rows:,} with a core busy: {ratio:.2f}x one thread's time (target 1.2)"
    model = case("1024-1024-1", 1).workload().model()
    x, y = np.broadcast_to(np.ones(1024, np.float32), (10**7, 1024)), np.arange(10**7)
    yield f"Ctrl-C while scoring: {duration(interrupt_seconds(lambda: model(x)))} (target 1 s)"
    seconds = interrupt_seconds(lambda: fn.fit(x[:, :50], y, hidden=(256, 256)))
    yield f"Ctrl-C while fitting: {duration(seconds)}"
