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
    while first < budget / 20:
        number *= 3
        first = timer.timeit(number)
    return min(first, *timer.repeat(max(1, min(12, int(budget / first))), number)) / number


def slowest_percent(way, typical):
    call, arguments, clock, times = way.call, way.arguments, time.perf_counter_ns, []
    for _ in range(max(100, min(10_000, int(0.05 / typical)))):
        start = clock()
        call(*arguments)
        times.append(clock() - start)
    return sorted(times)[len(times) * 99 // 100] / 1e9


class Contest:
    """A peer's fastest way through one case, kept so that it can be timed again."""

    def __init__(self, peer, case, budget):
        self.peer, self.budget, self.work = peer, budget, case.workload()
        self.way, self.result = None, {}
        for way in getattr(peer, self.work.ways, lambda _: ())(self.work):
            quality = self.work.check(way.read(way.call(*way.arguments)), way.tolerance)
            seconds = seconds_per_call(way, budget)
            if self.way is None or seconds < self.result["seconds"]:
                self.way, self.result = way, {"seconds": seconds} | (quality or {})
        if self.way and case.rows == 1:
            self.result["p99"] = slowest_percent(self.way, self.result["seconds"])

    def again(self):
        seconds = seconds_per_call(self.way, self.budget)
        self.result["seconds"] = min(self.result["seconds"], seconds)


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
    contest = None
    while sys.stdin.buffer.peek(1):
        request, *arguments = pickle.load(sys.stdin.buffer)
        try:
            if request == "start":
                contest = getattr(peer, "Contest", Contest)(peer, *arguments)
            elif request == "again":
                contest.again()
            else:
                contest = None
                gc.collect()
            reply = contest.result if contest else {}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:200]}
        pickle.dump(reply, replies)


if __name__ == "__main__":
    main(sys.argv[1])
