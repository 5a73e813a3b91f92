"""How many threads a large call may use."""

import math
import operator
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

EXTENSIONS = ("pool", "sources", "engine", "shortcut", "learner")
COMPILED = all(find_spec(f"{__package__}.{name}") for name in EXTENSIONS)

if COMPILED:
    from . import pool


def _read(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


def _quotas(root: str, memberships: list[str]) -> Iterator[float]:
    """The CPU quota, in cores, of each control group around this process that sets one."""
    for membership in memberships:
        controllers, _, path = membership.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = path.rstrip("/").split("/")
        for depth in range(1, len(names) + 1):
            folder = f"{root}/{controllers}{'/'.join(names[:depth])}"
            quota = _read(f"{folder}/cpu.max") or (
                _read(f"{folder}/cpu.cfs_quota_us") + _read(f"{folder}/cpu.cfs_period_us")
            )
            if len(quota) == 2 and quota[0].isdigit():
                yield int(quota[0]) / int(quota[1])


def usable_cores(root: str = "/sys/fs/cgroup", membership_file: str = "/proc/self/cgroup") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *map(math.ceil, _quotas(root, _read(membership_file)))])


def _default() -> int:
    if own := os.environ.get("FASTNEURON_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"FASTNEURON_NUM_THREADS must be a whole number from 1, not {own!r}")
        return int(own)
    # This one is shared with other libraries, so a value that we cannot read is not our error.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = usable_cores()
    return min(int(shared), cores) if shared.isdecimal() and int(shared) else cores


def set_num_threads(count: int | None) -> None:
    """Set the most threads that one call uses, for the whole process. None restores the default."""
    if count is not None and not hasattr(count, "__index__"):
        raise TypeError(f"the number of threads must be a whole number or None, not {count!r}")
    count = _default() if count is None else operator.index(count)
    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    if COMPILED:
        pool.set_limit(count)


def get_num_threads() -> int:
    return pool.get_limit() if COMPILED else 1


@contextmanager
def alone() -> Iterator[None]:
    """Within this block, the current thread's calls use no helpers."""
    set_alone = pool.set_alone if COMPILED else bool
    set_alone(True)
    try:
        yield
    finally:
        set_alone(False)


def _end_helpers() -> None:
    """Python warns of a fork beside any thread, even one that is on its way out."""
    ids = pool.retire_helpers()
    deadline = time.monotonic() + 0.1
    if ids and not os.path.isdir("/proc/self/task"):
        time.sleep(0.002)  # this system does not show when a thread has gone
    for thread in ids:
        while os.path.exists(f"/proc/self/task/{thread}") and time.monotonic() < deadline:
            os.sched_yield()


def _join_threadpoolctl() -> None:
    # It knows only the libraries that register with it, so this cannot wait for its first use.
    import threadpoolctl

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "fastneuron"
        filename_prefixes = ("pool.",)
        check_symbols = ("fastneuron_get_num_threads", "fastneuron_set_num_threads")

        def get_num_threads(self) -> int:
            return int(self.dynlib.fastneuron_get_num_threads())

        def set_num_threads(self, count: int) -> None:
            self.dynlib.fastneuron_set_num_threads(count)

        def get_version(self) -> str:
            return str(sys.modules["fastneuron"].__version__)

    threadpoolctl.register(Controller)


set_num_threads(None)
if COMPILED:
    with suppress(ImportError, AttributeError):  # it is absent, or from before register()
        _join_threadpoolctl()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_end_helpers, after_in_child=pool.forget_helpers)
