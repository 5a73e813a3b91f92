from types import ModuleType
from typing import Any

from ..checks import Array
from ..inputs.rows import Piece

Examples = tuple[Piece, Array, Array | None]

class Learner:
    def __init__(
        self,
        kernels: ModuleType,
        spec: Any,
        parameters: Any,
        centre: Array,
        gain: Array,
        target_width: int,
        tile_rows: int,
    ) -> None: ...
    def accumulate(
        self, examples: Examples, what: str, pair: Any, spans: Array, totals: Array, duration: float
    ) -> None: ...
    def descend(self, examples: Examples, order: Array, state: Any, rate: float) -> list[float]: ...
    def correct(self, examples: Examples, first_rows: Array) -> list[float]: ...
