"""Our own Python back end, which the worker's environment selects."""

from . import fastneuron


def ways(work):
    if work.flops() <= 400_000:
        yield next(fastneuron.ways(work))
