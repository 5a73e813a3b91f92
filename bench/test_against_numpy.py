"""Three cases beside hand-written NumPy, for pytest-benchmark: `pytest bench`."""

from importlib import import_module

import pytest

from .cases import case

CASES = [case("64-1", 1), case("3-1", 10_000), case("16-64-64-1", 100_000)]


@pytest.mark.benchmark(min_time=1e-4)  # many calls a round, since reading the clock outlasts one
@pytest.mark.parametrize("peer", ["fastneuron", "numpy"])
@pytest.mark.parametrize("chosen", CASES, ids=lambda chosen: chosen.name.rpartition(" ")[0])
def test_speed(benchmark, chosen, peer):
    work = chosen.workload()
    way = next(import_module(f"bench.peers.{peer}").ways(work))
    benchmark.group = chosen.name.rpartition(" ")[0]
    work.check(way.run())  # first, so that packing is not taken for a call's time
    benchmark(way.call, *way.arguments)
