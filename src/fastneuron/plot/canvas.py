"""What every plot needs: axes, and users' names kept as plain text."""

from collections.abc import Sequence
from typing import Any

from ..explaining.tables import label
from ..extras import require

PLAIN = {"parse_math": False, "usetex": False}


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "matplotlib", "fastneuron.plot")


def axes(ax: Any, size: tuple[float, float] | None = None) -> Any:
    if ax is not None:
        return ax
    return matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1]


def finished(ax: Any, x: Any, y: Any, grid: bool = True) -> Any:
    ax.set_xlabel(label(x), **PLAIN)
    ax.set_ylabel(label(y), **PLAIN)
    if grid:
        ax.grid(alpha=0.3)
    return ax


def legend(ax: Any, handles: Sequence[Any], names: Sequence[Any]) -> None:
    # The names go in afterwards, since matplotlib drops any that starts with an underscore.
    box = ax.legend(handles, ["name"] * len(handles), ncols=1 + len(handles) // 9, fontsize="small")
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=label(name), **PLAIN)
