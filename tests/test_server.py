"""fastneuron as a guest in someone else's process."""

import http.client
import json
import multiprocessing
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same_bits, linux, network, output_of, unsanitized

import fastneuron as fn

SETUP = """
import os, sys, threading, numpy as np, fastneuron as fn
fn.set_num_threads(3)
rng = np.random.default_rng(0)
model = fn.Network([fn.Layer(rng.normal(size=(64, 16)), None, "tanh"), fn.Neuron(np.ones(64))])
x = rng.normal(size=(20_000, 16))
def os_threads():
    return len(os.listdir("/proc/self/task"))
def score_forever():
    while True:
        model(x)
def status(field):
    return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) * 1024
"""


def test_one_model_serves_many_threads(compiled, rng):
    fn.set_num_threads(4)
    model = network(rng, (21, 50, 3), np.float32, last="softmax")
    batches = [rng.normal(size=(rows, 21)) for rows in (1, 2, 300, 5000) * 8]
    methods = ("__call__", "predict", "predict_log_proba")
    expected = [[getattr(model, method)(x) for method in methods] for x in batches]
    fresh = model.replace()  # so that the threads also race to make its first call

    def serve(place):
        for _ in range(10):
            for method, result in zip(methods, expected[place], strict=True):
                assert_same_bits(getattr(fresh, method)(batches[place]), result)
            assert_same_bits(fresh(batches[place][0].tolist()), expected[place][0][0])

    with ThreadPoolExecutor(32) as threads:
        list(threads.map(serve, range(32)))


@linux
def test_threads_start_late_and_then_sleep():
    code = """
import time
before = set(os.listdir("/proc/self/task"))
model(x[0]), model(x[:10])
print(os_threads() - len(before))
model(x)
helpers = set(os.listdir("/proc/self/task")) - before
while any(open(f"/proc/self/task/{h}/stat").read().split()[2] != "S" for h in helpers):
    time.sleep(0.01)
print(len(helpers))
"""
    assert output_of(SETUP + code).split() == ["0", "2"]


@linux
@pytest.mark.parametrize("busy", [False, True])
def test_fork(busy):
    code = f"""
expected = model(x)
if {busy}:
    threading.Thread(target=score_forever, daemon=True).start()
for _ in range(20):
    if not (child := os.fork()):
        os._exit(0 if (model(x) == expected).all() and os_threads() > 1 else 1)
    assert os.waitpid(child, 0)[1] == 0 and (model(x) == expected).all()
print("done")
"""
    assert output_of(SETUP + code) == "done"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("way", [*multiprocessing.get_all_start_methods(), "joblib"])
def test_worker_processes(rng, way):
    model, parts = network(rng, (16, 64, 2), np.float64), list(rng.normal(size=(4, 20_000, 16)))
    expected = model(parts)
    if way == "joblib":
        joblib = pytest.importorskip("joblib")
        results = joblib.Parallel(2)(joblib.delayed(model)(part) for part in parts)
    else:
        with multiprocessing.get_context(way).Pool(2) as pool:
            results = pool.map_async(model, parts).get(120)
    assert_same_bits(results, expected)


@linux
def test_gunicorn_with_preload(tmp_path):
    pytest.importorskip("gunicorn")
    app = """
import json
expected = model(x)
def app(environ, respond):
    respond("200 OK", [])
    return [json.dumps([bool((model(x) == expected).all()), os_threads()]).encode()]
"""
    (tmp_path / "service.py").write_text(SETUP + app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        options = f"--preload --workers 2 --threads 4 --bind fd://{fd} service:app".split()
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options],
            cwd=tmp_path,
            pass_fds=[fd],
            env=os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
        )

    def ask(_):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        connection.request("GET", "/")
        reply = json.load(connection.getresponse())
        connection.close()
        return reply

    try:
        with ThreadPoolExecutor(8) as clients:
            assert all(right for right, _ in clients.map(ask, range(40)))
    finally:
        server.terminate()
        assert server.wait(60) == 0


def test_beside_torch():
    pytest.importorskip("torch")
    code = """
expected = model(x)
import torch
a = torch.ones(300, 300)
for _ in range(20):
    assert (a @ a == 300).all() and (model(torch.from_numpy(x)) == expected).all()
print(5e-324 * 1.0 > 0)
"""
    assert output_of(SETUP + code) == "True"


def test_interpreter_exit():
    code = """
import atexit
expected = model(x)
atexit.register(lambda: print((model(x) == expected).all()))
for _ in range(3):
    threading.Thread(target=score_forever, daemon=True).start()
"""
    assert output_of(SETUP + code) == "True"


@pytest.mark.parametrize("first", ["fastneuron", "threadpoolctl"])
def test_threadpoolctl_sees_and_limits_us(first):
    code = """
from threadpoolctl import threadpool_info, threadpool_limits
print([each["num_threads"] for each in threadpool_info() if each["user_api"] == "fastneuron"])
with threadpool_limits(1):
    print(fn.info().threads)
print(fn.info().threads)
"""
    assert output_of(f"import {first}" + SETUP + code).split() == ["[3]", "1", "3"]


@linux
def test_ctrl_c_stops_a_call_that_would_take_hours():
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
heavy = fn.Network([fn.Layer(np.ones((1000, 1000)))] * 50 + [fn.Neuron(np.ones(1000))])
heavy(np.zeros(1000))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    heavy(np.broadcast_to(0.0, (30_000_000, 1000)))
except KeyboardInterrupt:
    print(heavy(np.zeros((500, 1000))).sum())
"""
    assert output_of(SETUP + code) == "0.0"


@linux
@unsanitized
def test_a_failed_allocation_leaves_the_model_usable():
    code = """
import resource
wide = fn.Network([fn.Layer(np.ones((100_000, 1))), fn.Neuron(np.ones(100_000))])
rows = np.ones((100, 1))
wide([1.0])
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (1 << 20), resource.RLIM_INFINITY))
failures = 0
for call in (lambda: model(np.broadcast_to(x[0], (10**9, 16))), lambda: wide(rows)):
    try:
        call()
    except MemoryError:
        failures += 1
without_helpers = model(x)
resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
print(failures, (model(x) == without_helpers).all(), wide(rows)[0])
"""
    settings = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "65536"}
    assert output_of(SETUP + code, **settings) == "2 True 100000.0"


@linux
@unsanitized
def test_calls_leak_nothing(slow):
    code = f"""
import gc
named = fn.Neuron([1, 2], 0, "sigmoid", features=["a", "b"], classes=["no", "yes"])
row, out, label = np.ones(2), np.empty(3), named.classes[1]
into_out = lambda rows: model(rows, out=out)
good = [(named, row), (named, [1.0, 2]), (named.predict, {{"a": 1, "b": 2}}), (into_out, x[:3]),
        (named.predict_proba, [[1, 2]] * 2), (named.predict, np.ones((9, 2), "i2")), (model, x[0])]
bad = [(named, x[0]), (named.predict, np.full((2, 2), np.nan)), (named, [1, "a"])]
watched = [named, model, row, out, label, named.dtype, x]
def measure(rounds):
    for _ in range(rounds):
        for call, *arguments in good:
            call(*arguments)
        for call, *arguments in bad:
            try:
                call(*arguments)
            except (TypeError, ValueError):
                continue
            raise AssertionError(arguments)
    gc.collect()
    return np.array([status("VmRSS"), sys.getallocatedblocks(), *map(sys.getrefcount, watched)])
before = measure(2000)
print(*measure({1_000_000 if slow else 30_000}) - before)
"""
    memory, blocks, *references = map(int, output_of(SETUP + code, timeout=900).split())
    assert memory < 400_000
    assert blocks < 200
    assert not any(references)


@linux
def test_helpers_have_gone_by_the_time_of_a_fork():
    code = """
extra = []
os.register_at_fork(after_in_parent=lambda: extra.append(os_threads() - 1))
for _ in range(200):
    model(x)
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
print(max(extra))
"""
    assert output_of(SETUP + code, OPENBLAS_NUM_THREADS="1") == "0"
