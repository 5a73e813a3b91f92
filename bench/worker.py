"""One contender in a process of its own: reads cases, checks its results, and times them."""

import gc
import os
import pickle
import sys
import time
import timeit
from importlib import import_module


def seconds_per_call(way, budget):
    """The best of several batches of calls."""
    names = {f"a{i}": argument for i, argument in enumerate(way.arguments)}
    setup = "; ".join(f"{name} = given[{name!r}]" for name in ["call", *names])
    timer = timeit.Timer(
        f"call({', '.join(names)})", setup, globals={"given": names | {"call": way.call}}
    )
    number, first = 1, timer.timeit(1)
    while first < budget / 30:
        number *= 3
        first = timer.timeit(number)
    return min(first, *timer.repeat(max(2, min(12, int(budget / first))), number)) / number


def slowest_percent(way, typical):
    call, arguments, clock, times = way.call, way.arguments, time.perf_counter_ns, []
    for _ in range(max(100, min(10_000, int(0.05 / typical)))):
        start = clock()
        call(*arguments)
        times.append(clock() - start)
    return sorted(times)[len(times) * 99 // 100] / 1e9


def measure(peer, case, budget):
    work = case.workload()
    if peer.__name__.endswith("limits"):
        return peer.measure(work)
    timed = []
    for way in getattr(peer, work.ways, lambda _: ())(work):
        quality = work.check(way.read(way.call(*way.arguments)), way.tolerance)
        timed.append((seconds_per_call(way, budget), way, quality))
    if not timed:
        return {}
    seconds, way, quality = min(timed, key=lambda entry: entry[0])
    result = {"seconds": seconds} | (quality or {})
    return result | ({"p99": slowest_percent(way, seconds)} if case.rows == 1 else {})


def main(module):
    # Libraries print, so the replies get the real standard output to themselves.
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    try:
        peer = import_module(module)
    except ImportError as error:
        pickle.dump({"missing": str(error)}, replies)
        return
    pickle.dump({}, replies)
    while sys.stdin.buffer.peek(1):
        try:
            reply = measure(peer, *pickle.load(sys.stdin.buffer))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:200]}
        gc.collect()
        pickle.dump(reply, replies)


if __name__ == "__main__":
    main(sys.argv[1])
