"""Samples of a call's time, and their median and spread."""

import time
import timeit

import numpy as np

PAUSE = 0.003  # seconds before a lone call: long enough for helper threads to fall asleep


def batches(way, budget, to_beat=float("inf")):
    """The mean time of a call in each of several batches. A hopeless way gets only a few."""
    names = {f"a{i}": argument for i, argument in enumerate(way.arguments)}
    listed = [*names, *["out=out"] * (way.out is not None)]
    given = names | {"call": way.call, "out": way.out}
    setup = "; ".join(f"{name} = given[{name!r}]" for name in given)
    timer = timeit.Timer(f"call({', '.join(listed)})", setup, globals={"given": given})
    number, first = 1, timer.timeit(1)
    while first < budget / 25:
        number *= 3
        first = timer.timeit(number)
    count = 2 if first / number > 3 * to_beat else max(2, min(12, int(budget / first)))
    return [seconds / number for seconds in timer.repeat(count, number)]


def lone_calls(way, refresh):
    """Each after a pause and on new values, as a server's requests come."""
    call, arguments, clock, times = way.call, way.arguments, time.perf_counter_ns, []
    keywords = {} if way.out is None else {"out": way.out}
    for _ in range(40):
        time.sleep(PAUSE)
        refresh()
        start = clock()
        call(*arguments, **keywords)
        times.append((clock() - start) / 1e9)
    return times


def settle():
    """Wait for the threads that a check woke, which spin for about 0.1 s."""
    for _ in range(40):
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.001:
            return


def summary(samples):
    """The spread is the distance between the quartiles, over the median."""
    low, median, high = np.percentile(samples, [25, 50, 75]).tolist()
    return {"seconds": median, "spread": (high - low) / median}
