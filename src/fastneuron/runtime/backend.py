"""Picks the back end once, and turns graphs into programs that run on it."""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..checks import Array
from ..graph.node import Node
from ..inputs.rows import Piece
from . import threads

BEST_FIRST = ("avx512", "avx2", "neon", "portable", "python")

if threads.COMPILED:
    from . import engine, packing
    from .shortcut import Shortcut as Shortcut
else:

    class Shortcut:  # type: ignore[no-redef]
        """Without the extension, every call takes the general path."""


class Program(Protocol):
    def run(self, piece: Piece, out: Array) -> None: ...


class Info(NamedTuple):
    backend: str
    threads: int
    available: tuple[str, ...]


def _kernel_name(backend: str, bits: int) -> str:
    return f"fastneuron.kernels.{backend}_{bits}"


def _find_available() -> tuple[str, ...]:
    if not threads.COMPILED:
        return ("python",)
    supported = engine.cpu_features()
    built = [name for name in BEST_FIRST if all(find_spec(_kernel_name(name, b)) for b in (32, 64))]
    return (*(name for name in built if supported.get(name, True)), "python")


def _choose() -> str:
    wanted = os.environ.get("FASTNEURON_BACKEND")
    if wanted and wanted not in available:
        raise ValueError(
            f"FASTNEURON_BACKEND is {wanted!r}, which cannot run here. "
            f"Unset it, or choose one of: {', '.join(available)}"
        )
    if not wanted and available == ("python",):
        warnings.warn(
            "fastneuron was installed without its compiled extension, so it runs in plain Python, "
            "which is far slower. Reinstall it with a C compiler present, or from a wheel",
            RuntimeWarning,
            stacklevel=2,
        )
    elif not wanted:
        supported = engine.cpu_features()
        best = next(name for name in BEST_FIRST if supported.get(name, True))
        if best not in available:
            warnings.warn(
                f"this processor has {best}, but fastneuron was built without that kernel, so it "
                f"runs the slower {available[0]}. Reinstall it from a wheel, or with "
                "FASTNEURON_REQUIRE_EXTENSION=1 to see the compiler's error",
                RuntimeWarning,
                stacklevel=2,
            )
    return wanted or available[0]


available = _find_available()
current = _choose()


def info() -> Info:
    """The back end in use, the most threads that a call uses, and the back ends that run here."""
    return Info(current, threads.get_num_threads(), available)


@cache
def kernels(backend: str, dtype: np.dtype[Any]) -> ModuleType:
    module = import_module(_kernel_name(backend, 8 * dtype.itemsize))
    engine.tell_cache_sizes(module)
    return module


def build(backend: str, output: Node, dtype: np.dtype[Any], labels: Array | None = None) -> Program:
    """The nodes must be lowered."""
    if backend == "python":
        from . import reference

        return reference.Program(output, dtype, labels)
    module = kernels(backend, dtype)
    return engine.Program(module, packing.Packed(output, dtype, module), labels)
