from collections.abc import Sequence
from typing import Any

from ..rows import Array, Piece

Examples = tuple[Piece, Array, Array | None]

class Learner:
    def __init__(
        self,
        entry_points: object,
        shapes: Sequence[Any],
        parameters: Array,
        centre: Array,
        gain: Array,
        link: str,
        hidden: str,
        alpha: float,
        has_bias: bool,
        target_width: int,
        tile_rows: int,
    ) -> None: ...
    def accumulate(
        self,
        examples: Examples,
        what: str,
        pair: tuple[int, int],
        spans: Array,
        totals: Array,
        duration: float,
    ) -> None: ...
    def descend(self, examples: Examples, order: Array, state: Any, rate: float) -> list[float]: ...
    def correct(self, examples: Examples, first_rows: Array) -> list[float]: ...
