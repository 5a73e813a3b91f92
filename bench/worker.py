"""One contender in a process of its own: reads cases, checks its results, and times them."""

import gc
import os
import pickle
import statistics
import sys
from importlib import import_module

from . import timing


class Contest:
    """A peer's fastest way through one case, kept so that it can be timed again."""

    def __init__(self, peer, case, budget):
        self.budget, self.work = budget, case.workload()
        self.way, self.samples, self.quality = None, [], {}
        for way in getattr(peer, self.work.ways, lambda _: ())(self.work):
            quality = self.work.check(way.read(way.run()), way.tolerance)
            timing.settle()
            samples = self._sample(way, statistics.median(self.samples or [float("inf")]))
            if not self.way or statistics.median(samples) < statistics.median(self.samples):
                self.way, self.samples, self.quality = way, samples, quality or {}

    def _sample(self, way, to_beat=float("inf")):
        if self.work.case.lone:
            return timing.lone_calls(way, self.work.refresh)
        return timing.batches(way, self.budget, to_beat)

    def again(self):
        self.samples += self._sample(self.way)

    @property
    def result(self):
        return timing.summary(self.samples) | self.quality if self.way else {}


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
